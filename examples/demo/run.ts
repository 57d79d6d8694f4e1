/** `npm start`. Everything shown is measured or checked as it happens; a claim that fails ends it with code 1. */

import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../libs/protocol/errors.ts";
import { analyse, crawl, hibernate, report, wake } from "./scenes.ts";
import { heading, paint, say, since } from "./screen.ts";
import { FIRST_PAGE } from "./site.ts";
import { Stage } from "./stage.ts";

const TIME_LIMIT_MS = 120_000;

async function play(stage: Stage): Promise<void> {
  const startedAt = performance.now();
  console.log(`\n${paint("bold", "Dormouse")}: agents that sleep when idle and survive crashes`);
  await stage.open();
  say(`Started NATS, Redis and five services, and deployed three agents, in ${since(startedAt)}.`);
  await heading("1. Crawl", "One task sets all three to work. The site is this project's manual, served on loopback.");
  const watching = crawl(stage).then(() => analyse(stage));
  const [path] = await Promise.all([stage.session("crawler").run(FIRST_PAGE), watching]);
  await report(stage, path);
  await hibernate(stage);
  await wake(stage);
  console.log(`\n${paint(["green", "bold"], "Every claim held.")} The agents are in examples/demo/agents. Next:`);
  say("node dist/libs/cli/main.js dev examples/counter.ts");
  say("node dist/libs/cli/main.js send counter my-session hello\n");
}

const interrupted = new Promise<never>((_, reject) => {
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => reject(new Error("interrupted")));
  void sleep(TIME_LIMIT_MS).then(() => reject(new Error(`it did not finish in ${TIME_LIMIT_MS / 1000} s`)));
});

const stage = new Stage();
try {
  await Promise.race([play(stage), interrupted]);
} catch (error) {
  console.error(`\nThe demo stopped: ${messageOf(error)}`);
  process.exitCode = 1;
}
await stage.close();
// A scene that was cut short may still be waiting for the fleet.
process.exit();
