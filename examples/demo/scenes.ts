import { isDeepStrictEqual } from "node:util";
import type { SessionEvent } from "../../libs/client/index.ts";
import { claim, heading, headingAtOnce, paint, row, say, since } from "./screen.ts";
import { AGENTS, type Stage } from "./stage.ts";

type Agent = (typeof AGENTS)[number];

/** The session's events from its first, up to and including the one that `isLast` picks. */
async function eventsUntil(
  stage: Stage,
  agent: Agent,
  isLast: (event: SessionEvent) => boolean,
): Promise<SessionEvent[]> {
  const events: SessionEvent[] = [];
  for await (const event of stage.session(agent).events()) {
    events.push(event);
    if (isLast(event)) break;
  }
  return events;
}

const countOf = (events: SessionEvent[], type: string): number => events.filter((event) => event.type === type).length;

const eachPageWasFetchedOnce = ({ site }: Stage): boolean =>
  [...site.pages.values()].every(({ requests }) => requests === 1);

/** Downloads a report and shows its top. Gives whether it has each page once, with the right counts, in order. */
async function showReport(stage: Stage, path: string, orderColumn: 1 | 2, shownRows: number): Promise<boolean> {
  const { site } = stage;
  const response = await stage.session("writer").files.read(path);
  const [title = "", , head = "", , ...lines] = (await response.text()).trimEnd().split("\n");
  const cellsOf = (line: string): string[] => line.slice(2, -2).split(" | ");
  const rows = lines.map(cellsOf);
  say();
  say(paint("bold", title));
  for (const cells of [cellsOf(head), ...rows.slice(0, shownRows)])
    say(
      cells
        .map((cell) => cell.padEnd(20))
        .join("")
        .trimEnd(),
    );
  say(paint("dim", `and ${rows.length - shownRows} more rows`));
  say();

  const expected = [...site.pages].map(([name, { examples }]) => `${name} ${site.linksTo(name)} ${examples}`);
  const order = rows.map((cells) => Number(cells[orderColumn]));
  return (
    isDeepStrictEqual(rows.map((cells) => cells.slice(0, 3).join(" ")).sort(), expected.sort()) &&
    isDeepStrictEqual(
      order,
      order.toSorted((a, b) => b - a),
    )
  );
}

export async function crawl(stage: Stage): Promise<void> {
  const events = await eventsUntil(stage, "crawler", ({ type }) => type === "crawled");
  row("crawler", `saved ${events.at(-1)?.data} pages in its workspace, and granted them to the analyst`);
}

export async function analyse(stage: Stage): Promise<void> {
  const { node } = stage;
  // With a pause here, the command could be over before the kill.
  headingAtOnce("2. Analyse", "The analyst runs a program on them in its code sandbox. Its node dies meanwhile.");
  const isUnderWay = ({ type, data }: SessionEvent): boolean =>
    type === "output" && Number.parseInt(String(data), 10) >= 3;
  const before = await eventsUntil(stage, "analyst", isUnderWay);
  const killedAt = performance.now();
  node.child.kill("SIGKILL");
  row("analyst", `${String(before.at(-1)?.data).trim().split("\n").at(-1)} done, and results.jsonl half written`);
  say(
    `${paint(["red", "bold"], `kill -9 ${node.child.pid}`.padEnd(18))}the node, with all its sandboxes; starting another`,
  );
  await node.child.exited;
  const { items } = await stage.session("analyst").files.list();
  const isStored = (path: string): boolean => items.some((item) => item.path === path);
  claim(isStored("pages") && !isStored("results.jsonl"), "its workspace has kept the pages, and no half-written file");
  await node.restart();
  const events = await eventsUntil(
    stage,
    "analyst",
    ({ type }) => type === "task.waiting" || type === "task.completed",
  );
  row("analyst", `finished ${since(killedAt)} after the kill, and granted its results to the writer`);
  claim(
    countOf(events, "output.retracted") === 1,
    "the command that was cut off ran anew, which is safe without a network",
  );
}

export async function report(stage: Stage, path: string): Promise<void> {
  await heading("3. Report", `The writer has written ${path}. Here it is, downloaded from its workspace:`);
  claim(await showReport(stage, path, 1, 6), "each page is there once, with the counts that its Markdown gives");
  claim(eachPageWasFetchedOnce(stage), "the site saw one request for each page, in spite of the kill");
  const histories = AGENTS.map((agent) => eventsUntil(stage, agent, ({ type }) => type === "task.completed"));
  const tasks = (await Promise.all(histories)).map((events) => countOf(events, "task.queued"));
  claim(isDeepStrictEqual(tasks, [1, 1, 1]), "each agent was given one task");
}

export async function hibernate(stage: Stage): Promise<void> {
  await heading("4. Hibernate", "After one idle second each session falls asleep by itself, and costs only storage.");
  const asleep = AGENTS.map(async (agent) => {
    let hasEnded = false;
    await eventsUntil(stage, agent, ({ type }) => {
      hasEnded ||= type === "task.completed";
      return hasEnded && type === "session.hibernated";
    });
    row(agent, paint("blue", "○ hibernated  z Z z"));
    return (await stage.session(agent).get()).status === "hibernated";
  });
  claim((await Promise.all(asleep)).every(Boolean), "no node holds any of them");
}

export async function wake(stage: Stage): Promise<void> {
  await heading("5. Wake", "The writer is asked for the report in another order. The time is the whole HTTP call.");
  const askedAt = performance.now();
  const path = await stage.session("writer").run("examples");
  row("writer", `${paint("green", "● awake")}, and wrote ${path}, in ${since(askedAt)}`);
  const isRight = await showReport(stage, path, 2, 3);
  claim(path === "report-2.md", "it woke with its memory: this is edition 2");
  claim(
    isRight && eachPageWasFetchedOnce(stage),
    "and with its files: the counts are right, and no page was fetched again",
  );
}
