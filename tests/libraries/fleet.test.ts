import { join } from "node:path";
import { afterAll, beforeAll, it } from "vitest";
import { startFleet, until } from "../support/fleet.ts";
import { deployTurn, eventsUntil } from "../support/turns.ts";
import { ANSWER, agentFile, LIBRARIES, MODEL_LIBRARIES } from "./libraries.ts";
import { startProvider, startServices } from "./services.ts";

let provider;
let world;
beforeAll(async () => {
  provider = await startProvider();
  const env = {
    OPENAI_API_KEY: "the-fleet's-key",
    OPENAI_BASE_URL: `${provider.url}/v1`,
    ANTHROPIC_API_KEY: "the-fleet's-key",
    ANTHROPIC_BASE_URL: provider.url,
  };
  world = await startFleet({ env });
});
afterAll(async () => {
  await world?.stop();
  provider?.close();
});

it.for(LIBRARIES)("%s repeats nothing when its sandbox is killed during its tools", async (library, test) => {
  const { expect } = test;
  const held = [];
  const services = await startServices(() => new Promise((resolve) => held.push(resolve)));
  test.onTestFinished(services.close);
  provider.keys.length = 0;
  await world.deployFile(await agentFile(test, library, services.url));

  const ended = world.client.agent(library).session("main").sendAndWait(services.url);
  await until(() => held.length === 2 && world.sandboxPids(library).length === 1, "both tools");
  process.kill(world.sandboxPids(library)[0], "SIGKILL");
  await until(() => world.sandboxPids(library).length === 2, "another sandbox");
  for (const answer of held) answer();

  const { output, error, usage } = await ended;
  expect(error ?? output).toBe(ANSWER);
  expect(services.seen.toSorted()).toEqual(["Lima", "Oslo"]);
  if (!MODEL_LIBRARIES.includes(library)) return;
  expect(provider.keys).toEqual(Array(2).fill(expect.stringContaining("the-fleet's-key")));
  expect(usage).toEqual({ input_tokens: 20, output_tokens: 10 });
});

it("after the loss of a node, a retry through node:http repeats no POST, and Stripe's goes under its key", async (test) => {
  const { expect } = test;
  const { api, session } = await deployTurn(world, test, join(import.meta.dirname, "agents/retrying.ts"));
  // This API holds only the requests under /held.
  api.server.prependListener("request", (request) => {
    request.url = request.url.replace("/v1", "/held");
  });
  const output = session.run(api.url);
  for (const path of ["/held/silent", "/held/customers"]) await api.arrival(path);
  (await api.arrival("/held/begun")).response.write("half");
  await eventsUntil(session, "begun");
  const [node] = world.fleet.services["pool-manager"];
  node.child.kill("SIGKILL");
  await node.child.exited;
  await node.restart();
  (await api.arrival("/held/customers", 2)).response.end('{"id":"cus_1"}');

  expect(await output).toEqual([[true, true], [true, true], "cus_1"]);
  expect([api.at("/held/silent").length, api.at("/held/begun").length]).toEqual([1, 1]);
  const keys = api.at("/held/customers").map(({ headers }) => headers["idempotency-key"]);
  expect(keys).toEqual([expect.any(String), keys[0]]);
});
