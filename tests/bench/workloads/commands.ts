import { createHash } from "node:crypto";
import { archiveOf, randomText } from "../archive.ts";
import { runLoad } from "../load.ts";
import type { Computers } from "../systems/computers.ts";
import { checked, timed } from "../timed.ts";
import { type Figure, latencyFigure, onComputers, type Scale } from "./workload.ts";

const WARM_UP = { count: 1000, ms: 3000 };
const WARM_UP_SESSIONS = 10;
const SESSIONS = 30;
const BURST = 20;
const BURSTS = 3;
const TREE = { files: 200, folders: 10, fileBytes: 50_000 };

let sessionsMade = 0;
const newSessions = (count: number): string[] => Array.from({ length: count }, () => `session-${++sessionsMade}`);

const echo = async (system: Computers, session: string): Promise<number> =>
  checked(await system.first(session, `echo ${session}`), `${session}\n`);

async function runTrue(system: Computers, scale: Scale, { count, ms }: typeof WARM_UP): Promise<number[]> {
  const [session] = newSessions(1);
  const times: number[] = [];
  await echo(system, session);
  await runLoad({ count: scale.of(count), ms: scale.of(ms) }, async () =>
    times.push(checked(await system.later(session, "true"), "")),
  );
  return times;
}

async function oneByOne<Item>(system: Computers, items: Item[], sample: (item: Item) => Promise<number>) {
  const times: number[] = [];
  for (const item of items) {
    await system.settle();
    times.push(await sample(item));
  }
  return times;
}

export const firstCommand = onComputers(async (system, scale): Promise<Figure[]> => {
  const sampleEach = (count: number, sample: (session: string) => Promise<number>) =>
    oneByOne(system, newSessions(scale.of(count)), sample);
  await runTrue(system, scale, WARM_UP);
  await sampleEach(WARM_UP_SESSIONS, (session) => echo(system, session));

  const ofEcho = await sampleEach(SESSIONS, (session) => echo(system, session));
  const ofNode = await sampleEach(SESSIONS / 2, async (session) =>
    checked(await system.first(session, `node -e 'console.log("${session}")'`), `${session}\n`),
  );
  const bursts = Array.from({ length: scale.of(BURSTS) }, () => newSessions(BURST));
  const ofBursts = await oneByOne(
    system,
    bursts,
    async (sessions) => (await timed(() => Promise.all(sessions.map((session) => echo(system, session))))).ms,
  );
  const node = latencyFigure("S1 first command, node", {}, ofNode);
  return [
    latencyFigure("S1 first command, echo", { docker: 15 }, ofEcho),
    node,
    // The latter is what a sandbox with a supervisor in it would cost with no pool.
    ...("fleet" in system
      ? [{ ...latencyFigure("S1 echo, beside Docker's node", {}, ofEcho), beside: node.name }]
      : []),
    latencyFigure(`S1 ${BURST} new sessions at once, last echo`, {}, ofBursts),
  ];
});

export const laterCommand = onComputers(async (system, scale) => {
  await runTrue(system, scale, WARM_UP);
  return [latencyFigure("S2 later command", { docker: 4 }, await runTrue(system, scale, { count: 2000, ms: 5000 }))];
});

export const wakeWithFiles = onComputers(async (system, scale) => {
  const paths = Array.from({ length: TREE.files }, (_, index) => `folder-${index % TREE.folders}/file-${index}`).sort();
  const contents = paths.map(() => `${randomText(TREE.fileBytes).slice(1)}\n`);
  const digest = createHash("sha256").update(contents.join("")).digest("hex");
  const sessions = newSessions(scale.of(WARM_UP_SESSIONS) + scale.of(SESSIONS));
  await system.store(sessions, await archiveOf(paths.map((path, index) => [path, contents[index]])));
  await runTrue(system, scale, WARM_UP);

  const times = await oneByOne(system, sessions, async (session) => {
    const ms = checked(await system.first(session, `tail -c 33 ${paths.at(-1)}`), contents.at(-1).slice(-33));
    checked(await system.later(session, `cat ${paths.join(" ")} | sha256sum`), `${digest}  -\n`);
    return ms;
  });
  return [latencyFigure("S3 wake with 10 MB in 200 files", { docker: 2 }, times.slice(scale.of(WARM_UP_SESSIONS)))];
});
