// Prints one closing line for several of Vitest's JSON reports.

import { readFileSync } from "node:fs";

const reports = process.argv.slice(2).map((file) => JSON.parse(readFileSync(file, "utf8")));
const total = (field) => reports.reduce((sum, report) => sum + report[field], 0);
console.log(
  `${total("numPassedTests")} passed, ${total("numFailedTests")} failed, ${total("numPendingTests")} skipped`,
);
