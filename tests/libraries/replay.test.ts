import { it } from "vitest";
import { checkReplay, testAgent } from "../../libs/testing/index.ts";
import { ANSWER, agentFile, LIBRARIES, MODEL_LIBRARIES } from "./libraries.ts";
import { model } from "./model.ts";
import { startServices } from "./services.ts";

/** These send a POST with no key of its own. */
const UNSAFE = ["axios", "mcp"];

it.for(LIBRARIES)("%s passes the replay check", async (library, test) => {
  const { expect } = test;
  // Neither answer is given until both are asked for, so tools that ran one by one would never end.
  const arrivals = [];
  const services = await startServices(
    () =>
      new Promise((resolve) => {
        if (arrivals.push(resolve) > 1) for (const answer of arrivals) answer();
      }),
  );
  test.onTestFinished(services.close);
  const world = await testAgent(await agentFile(test, library, services.url), {
    model,
    fetch: (request) => fetch(request, { redirect: "manual" }),
  });
  test.onTestFinished(world.close);
  const session = world.session();

  const { task, cuts } = await checkReplay(session, services.url);
  expect(task.error ?? task.output).toBe(ANSWER);
  expect(services.seen.toSorted()).toEqual(["Lima", "Oslo"]);
  const outcomes = cuts.map(({ outcome }) => outcome);
  expect(outcomes.includes("outcome_unknown")).toBe(UNSAFE.includes(library));
  expect(outcomes.at(-1)).toBe("same");
  if (!MODEL_LIBRARIES.includes(library)) return;

  expect((await session.events("token")).map(({ data }) => data)).toEqual([ANSWER.slice(0, 8), ANSWER.slice(8)]);
  const { length } = (await session.state()).messages;
  expect(await session.run(services.url)).toBe(ANSWER);
  expect((await session.state()).messages).toHaveLength(2 * length);
});
