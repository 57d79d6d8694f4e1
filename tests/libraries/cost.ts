/** What evaluating each library costs a turn that does nothing: `npx tsx tests/libraries/cost.ts`. */

import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { testAgent } from "../../libs/testing/index.ts";
import { LIBRARIES } from "./libraries.ts";

const WARM_UP = 20;
const TURNS = 100;

function onTask(_ctx, collect) {
  const before = process.cpuUsage();
  if (collect) {
    require("node:v8").setFlagsFromString("--expose-gc");
    require("node:vm").runInNewContext("gc")();
  }
  return { before, after: process.cpuUsage(), heap: process.memoryUsage().heapUsed };
}

const millisecondsOf = ({ user, system }) => (user + system) / 1000;
const folder = await mkdtemp(join(tmpdir(), "dormouse-cost-"));
const file = join(folder, "agent.ts");
const rows = {};
for (const library of ["none", ...LIBRARIES]) {
  const source = JSON.stringify(join(import.meta.dirname, "agents", `${library}.ts`));
  const agent = library === "none" ? 'const agent = { name: "none" };' : `import agent from ${source};`;
  await writeFile(file, `${agent} export default { ...agent, onTask: ${onTask} };`);
  const world = await testAgent(file);
  const session = world.session();
  for (let turn = 0; turn < WARM_UP; turn++) await session.run(false);
  const start = await session.run(true);
  for (let turn = 1; turn < TURNS; turn++) await session.run(false);
  const end = await session.run(true);
  await world.close();
  rows[library] = {
    "CPU ms a turn": +((millisecondsOf(end.before) - millisecondsOf(start.after)) / TURNS).toFixed(1),
    "KiB kept a turn": Math.round((end.heap - start.heap) / TURNS / 1024),
  };
}
await rm(folder, { recursive: true });
console.table(rows);
