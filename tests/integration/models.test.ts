import { existsSync, readdirSync, readFileSync } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Client } from "../../libs/client/index.ts";
import { startFleet } from "../support/fleet.ts";
import { json, startStream } from "../support/model-gateway.ts";
import { PROVIDER_KEY, startProvider, USAGE } from "../support/model-provider.ts";
import { dataOfType, deployTurn, eventsUntil } from "../support/turns.ts";

const RECORDINGS = new URL("../../../shared/data/model-streams/", import.meta.url);
const TASK_TOKENS = 2000;
const TENANT_TOKENS = 50_000;
const SPENDER_KEY = "the-spending-tenants-key-0123456789";

let provider: Awaited<ReturnType<typeof startProvider>>;
let world: Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => {
  provider = await startProvider();
  const scarce = { protocol: "openai", baseUrl: provider.origin, requestsPerMinute: 3 };
  world = await startFleet({
    counts: { monitor: 0, "pool-manager": 2 },
    env: {
      ANTHROPIC_API_KEY: PROVIDER_KEY,
      ANTHROPIC_BASE_URL: provider.origin,
      DORMOUSE_MODELS_PROVIDERS: JSON.stringify({ main: { protocol: "openai", baseUrl: provider.origin }, scarce }),
      DORMOUSE_MODELS_MAX_WAIT: "0s",
      DORMOUSE_BUDGETS_TASK_TOKENS: String(TASK_TOKENS),
      DORMOUSE_BUDGETS_TENANT_TOKENS_PER_DAY: String(TENANT_TOKENS),
      DORMOUSE_API_KEYS: `spender:${SPENDER_KEY}`,
      DORMOUSE_SANDBOX_MIN_IDLE: "1",
    },
  });
});
afterAll(async () => {
  provider?.stop();
  await world?.stop();
});

const charge = (model, usage = USAGE) => provider.answerAll(model, ({ response }) => json(response, { usage }));
const stoppedBy = (setting) => ({
  status: "failed",
  error: { code: "budget_exceeded", message: expect.stringContaining(setting) },
});

const runaway = async (ctx, { input: model }) => {
  for (;;) {
    try {
      ctx.state.tries = (ctx.state.tries ?? 0) + 1;
      const request = { method: "POST", body: JSON.stringify({ model }) };
      await (await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, request)).text();
    } catch {}
  }
};

test.concurrent("an agent's budgets per task and per session stop a loop that catches every error", async (t) => {
  charge("runaway");
  const { session, sessionOf } = await deployTurn(world, t, runaway, {
    limits: { taskTokens: 300, sessionTokens: 500 },
  });
  const usage = { input_tokens: 210, output_tokens: 90 };
  expect(await session.sendAndWait("runaway")).toMatchObject({ ...stoppedBy("taskTokens"), usage });
  await session.hibernate();
  expect(await session.sendAndWait("runaway")).toMatchObject(stoppedBy("sessionTokens"));
  expect(await session.sendAndWait("runaway")).toMatchObject(stoppedBy("sessionTokens"));
  expect(provider.callsTo("runaway")).toHaveLength(5);
  expect((await session.get()).tokens).toBe(500);
  expect(await sessionOf("other").sendAndWait("runaway")).toMatchObject({ ...stoppedBy("taskTokens"), usage });
});

test.concurrent("an agent cannot raise the fleet's budget", async (t) => {
  charge("greedy");
  const { session } = await deployTurn(world, t, runaway, { limits: { taskTokens: 10 * TASK_TOKENS } });
  expect(await session.sendAndWait("greedy")).toMatchObject(stoppedBy("taskTokens"));
  expect(provider.callsTo("greedy")).toHaveLength(TASK_TOKENS / 100);
});

test.concurrent("a tenant's budget holds across its sessions, and stops no other tenant", async (t) => {
  charge("costly", { prompt_tokens: TENANT_TOKENS / 2, completion_tokens: 0 });
  charge("modest");
  const spender = new Client({ url: world.fleet.url, apiKey: SPENDER_KEY });
  await spender.deploy({
    code: `exports.default = { name: "runaway", onTask: (ctx, input) => (${runaway})(ctx, { input }) };`,
  });
  const run = (id) => spender.agent("runaway").session(id).sendAndWait("costly");
  for (const id of ["a", "b"]) expect(await run(id)).toMatchObject(stoppedBy("taskTokens"));
  for (const id of ["a", "c", "d"]) expect(await run(id)).toMatchObject(stoppedBy("tenantTokensPerDay"));
  expect(provider.callsTo("costly")).toHaveLength(2);

  const { session } = await deployTurn(world, t, runaway, { limits: { taskTokens: 100 } });
  expect(await session.sendAndWait("modest")).toMatchObject(stoppedBy("taskTokens"));
});

/** Gives the response as it arrived. */
const relay = async (_ctx, { input: { path, ...body } }) => {
  const response = await fetch(process.env.OPENAI_BASE_URL + path, { method: "POST", body: JSON.stringify(body) });
  return { status: response.status, text: await response.text() };
};

test.concurrent("a rate limit holds across two nodes", async (t) => {
  charge("rationed");
  const { sessionOf } = await deployTurn(world, t, async (_ctx, { input: model }) => {
    const request = { method: "POST", body: JSON.stringify({ model }) };
    return model && (await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, request)).status;
  });
  const byNode = new Map();
  for (let id = 0; byNode.size < 2; id++) {
    const session = sessionOf(String(id));
    await session.run(null);
    byNode.set(dataOfType(await eventsUntil(session, "session.awake"), "session.awake")[0].node, session);
  }
  const startedAt = Date.now();
  const sessions = [...byNode.values()];
  const statuses = await Promise.all(sessions.flatMap((it) => [1, 2, 3].map(() => it.run("scarce/rationed"))));
  const passed = provider.callsTo("rationed").length;
  const refilled = Math.floor((Date.now() - startedAt) / 20_000);
  expect(passed).toBeGreaterThanOrEqual(3);
  expect(passed).toBeLessThanOrEqual(3 + refilled);
  expect(statuses.sort()).toEqual([...Array(passed).fill(200), ...Array(6 - passed).fill(429)]);
});

test.concurrent("the recorded streams arrive intact in a sandbox, with their usage on the task", async (t) => {
  t.skip(!existsSync(RECORDINGS), "the recorded model streams are absent");
  const { sessionOf } = await deployTurn(world, t, relay);
  const files = readdirSync(RECORDINGS).filter((file) => file.endsWith(".chunks.txt"));
  const play = async (model) => {
    const anthropic = model.startsWith("anthropic");
    const lines = readFileSync(new URL(model, RECORDINGS), "utf8").trim().split("\n");
    const events = lines.map((line) => `${anthropic ? `event: ${JSON.parse(line).type}\n` : ""}data: ${line}\n\n`);
    const text = events.join("") + (anthropic ? "" : "data: [DONE]\n\n");
    const request = anthropic
      ? { path: "/messages" }
      : { path: "/chat/completions", stream_options: { include_usage: true } };
    const task = sessionOf(model).sendAndWait({ model, stream: true, ...request });

    const response = startStream((await provider.call(model)).response);
    const bytes = Buffer.from(text);
    for (let at = 0, size = 1; at < bytes.length; at += size, size = (size * 31) % 509) {
      response.write(bytes.subarray(at, at + size));
      await nextTurn();
    }
    response.end();
    const { output, usage } = await task;
    expect(output).toEqual({ status: 200, text });
    return usage;
  };
  const usages = await Promise.all(files.map(play));
  const sum = (field) => usages.reduce((all, usage) => all + usage[field], 0);
  expect([files.length, sum("input_tokens"), sum("output_tokens")]).toEqual([9, 2148, 842]);
});
