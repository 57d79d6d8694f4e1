/** Each session is named after the folder that it reads. */

import { isDeepStrictEqual } from "node:util";
import type { Report } from "./librarian.ts";
import { claim, heading, paint, row, say, since } from "./screen.ts";
import type { Stage } from "./stage.ts";

const QUESTIONS = [
  { folder: "docs", word: "key" },
  { folder: "libs/session", word: "commit" },
  { folder: "libs/sandbox", word: "pool" },
];

const summarise = ({ files, words }: Report): string => `${files} files, ${words} different words`;

function isRight({ library }: Stage, folder: string, word: string, { matches }: Report): boolean {
  const found = new Map(matches.map(({ file, mentions }) => [file, mentions]));
  return found.size > 0 && isDeepStrictEqual(found, library.search(folder, word));
}

export async function work(stage: Stage): Promise<void> {
  await heading("1. Work", "Three sessions each fetch a folder of this repository and index it in their state.");
  const complete = QUESTIONS.map(async ({ folder }) => {
    const files = stage.library.publish(folder);
    const report = await stage.session(folder).run({ read: folder });
    row(folder, `${paint("green", "● awake")}       ${summarise(report)}`);
    return report.files === files.length;
  });
  claim((await Promise.all(complete)).every(Boolean), "every file was read");
}

export async function hibernate(stage: Stage): Promise<void> {
  await heading("2. Hibernate", "After one idle second each falls asleep by itself, and costs only storage.");
  const asleep = QUESTIONS.map(async ({ folder }) => {
    const session = stage.session(folder);
    for await (const { type } of session.events()) if (type === "session.hibernated") break;
    row(folder, paint("blue", "○ hibernated  z Z z"));
    return (await session.get()).status === "hibernated";
  });
  claim((await Promise.all(asleep)).every(Boolean), "no node holds any of them");
}

export async function wake(stage: Stage): Promise<void> {
  await heading("3. Wake", "A question wakes each. The time is the whole HTTP call: wake, answer and sync to disk.");
  const requestsBefore = stage.library.totalRequests;
  let allRight = true;
  for (const { folder, word } of QUESTIONS) {
    const askedAt = performance.now();
    const report = await stage.session(folder).run({ find: word });
    const [top] = report.matches;
    const answer = `"${word}" is most in ${top?.file} (${top?.mentions}×)`;
    row(folder, `${paint("green", "● awake")} in ${since(askedAt)}: ${answer}`);
    allRight &&= isRight(stage, folder, word, report);
  }
  claim(allRight, "the answers equal a search of the files themselves");
  claim(stage.library.totalRequests === requestsBefore, "they came from memory: no file was fetched again");
}

/** Has a new session read a folder, and calls `kill` while it waits for the middle file. Gives that file's requests. */
async function killHalfway(stage: Stage, folder: string, kill: () => Promise<unknown>): Promise<number> {
  const { library } = stage;
  const files = library.publish(folder);
  const middle = Math.floor(files.length / 2);
  const killed = new Promise<number>((resolve, reject) => {
    library.interruptAt(files[middle] as string, async () => {
      row(folder, `${middle} of ${files.length} files read, waiting for the next`);
      const killedAt = performance.now();
      await kill().then(() => resolve(killedAt), reject);
    });
  });
  const [report, killedAt] = await Promise.all([stage.session(folder).run({ read: folder }), killed]);
  row(folder, `finished ${since(killedAt)} after the kill: ${summarise(report)}`);

  const requests = files.map((file) => library.requestsFor(file));
  row("requests per file", requests.map((count, at) => (at === middle ? paint("red", `[${count}]`) : count)).join(" "));
  const index = await stage.session(folder).run({ find: "const" });
  claim(index.files === files.length && isRight(stage, folder, "const", index), "no file was lost or counted twice");
  const others = [library.requestsFor(`${folder}/`), ...requests.toSpliced(middle, 1)];
  claim(Math.max(...others) === 1, "no finished request was repeated: the journal answered them");
  return requests[middle] as number;
}

const announceKill = (pid: number | undefined, what: string): void =>
  say(`${paint(["red", "bold"], `kill -9 ${pid}`.padEnd(18))}${what}`);

export async function killSandbox(stage: Stage): Promise<void> {
  await heading("4. Kill the sandbox", "The process that runs the agent's code dies in the middle of a task.");
  let victim = Number.NaN;
  const requests = await killHalfway(stage, "libs/protocol", async () => {
    victim = stage.sandboxPid;
    announceKill(victim, "the sandbox");
    process.kill(victim, "SIGKILL");
  });
  claim(stage.sandboxPid !== victim && requests === 1, "a new sandbox took over, and got the response in flight too");
}

export async function killNode(stage: Stage): Promise<void> {
  await heading("5. Kill the node", "Now the whole node dies, with its sandboxes, its memory and its connections.");
  const { node } = stage;
  const requests = await killHalfway(stage, "libs/guest", async () => {
    announceKill(node.child.pid, "the node; starting another");
    node.child.kill("SIGKILL");
    await node.child.exited;
    await node.restart();
  });
  claim(requests === 2, "only the GET that was cut off was sent again, which is safe");
}
