import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import type { ImportReport } from "../client/backup.ts";
import { DormouseError } from "../protocol/errors.ts";
import { CheckedFile, counted, reportProblems, warnIf } from "./backup-summary.ts";
import { connect, type Target } from "./connect.ts";
import { Progress } from "./cp-progress.ts";
import { orMissing } from "./cp-save.ts";
import { print, printError, printJson } from "./terminal.ts";

const READ_BYTES = 256 * 1024;

interface Options extends Target {
  check?: boolean;
  resumeRunning?: boolean;
  otherTenant?: boolean;
  json?: boolean;
}

function describe(report: ImportReport): void {
  const { agents, imported, skipped, messages } = report;
  const deployed = agents.filter(({ outcome }) => outcome === "deployed").length;
  print(`Imported ${counted(imported, "session")} and ${counted(deployed, "agent")}`);
  if (skipped > 0) print(`Skipped ${counted(skipped, "session")} that the fleet has already`);
  if (messages > 0) print(`Sent on ${counted(messages, "message")} between agents`);
  for (const { name, version, outcome } of agents)
    if (outcome === "kept")
      printError(`warning: ${name} keeps its current version, which is not the file's ${version}`);
  warnIf(
    report.marked,
    "session",
    "had a turn to run, which may have gone on in the old fleet: faulty until `dormouse retry`",
  );
  warnIf(report.renumbered, "session", "got new event ids, since this fleet has used the old ones");
  for (const name of report.missing_secrets)
    printError(`warning: a secret is missing: run \`dormouse secret set ${name}\``);
}

export async function importFrom(path: string, options: Options): Promise<void> {
  const stats = path === "-" ? undefined : await orMissing(stat(path));
  if (path !== "-" && (!stats || stats.isDirectory())) throw new DormouseError("not_found", `there is no file ${path}`);
  const client = options.check ? undefined : connect(options, "1m");
  const progress = new Progress();
  const read = (): AsyncGenerator<Uint8Array> => {
    progress.start(stats?.size);
    return progress.count(stats ? createReadStream(path, { highWaterMark: READ_BYTES }) : process.stdin);
  };
  const file = new CheckedFile();
  let report: ImportReport | undefined;
  try {
    // A pipe can be read only once, so the gateway alone checks it, as it goes.
    if (!client || stats?.isFile()) for await (const _ of file.members(read()));
    report = await client?.backups.import(stats?.isFile() ? read : read(), options);
  } finally {
    progress.clear();
  }
  if (!report) return print(`The file is whole: ${file.contents}`);
  if (options.json) printJson(report);
  else describe(report);
  warnIf(file.summary?.failed ?? 0, "session", "could not be exported, so the file lacks as many");
  reportProblems(report);
}
