import { Redis } from "ioredis";
import { afterAll, beforeAll, expect, test } from "vitest";
import { recordingsMissing } from "../support/conversation-recordings.ts";
import { startFleet } from "../support/fleet.ts";
import {
  chatTurn,
  madeUpMessages,
  merged,
  recordedMessages,
  redisBytesOf,
  startProvider,
} from "../support/long-conversation.ts";
import { deployTurn } from "../support/turns.ts";

let provider: Awaited<ReturnType<typeof startProvider>>;
let world: Awaited<ReturnType<typeof startFleet>>;
let redis: Redis;
beforeAll(async () => {
  provider = await startProvider();
  world = await startFleet({ env: provider.env });
  redis = new Redis(world.fleet.redis.url);
});
afterAll(async () => {
  redis?.disconnect();
  provider?.stop();
  await world?.stop();
});

/** Holds the conversation, and gives what its sleeping session keeps in Redis over the size of its history as JSON. */
async function converse(test, messages, { stream = false, tokenGapMs = 0, padding = true } = {}) {
  const { name, session } = await deployTurn(world, test, chatTurn);
  for (let n = 0; n < messages.length; n += 2) {
    Object.assign(provider, { reply: messages[n + 1], tokenGapMs, padding });
    await session.run({ content: messages[n], stream });
  }
  await session.hibernate();
  await merged(redis, name);
  const history = (await session.get()).state.messages;
  expect(history.map(({ content }) => content)).toEqual(messages);
  const historyBytes = Buffer.byteLength(JSON.stringify(history));
  const bytes = await redisBytesOf(redis, name);
  return { session, ratio: bytes.kept / historyBytes, bytes: { history: historyBytes, ...bytes } };
}

test("1,000 turns that each send the whole history keep under 3 times its size, and lose nothing", async (test) => {
  const messages = madeUpMessages(2000, 200);
  const { session, ratio, bytes } = await converse(test, messages);
  expect(ratio, JSON.stringify(bytes)).toBeLessThan(3);

  const replies = messages.filter((_, n) => n % 2 === 1);
  const outputs = [];
  for await (const event of session.events()) {
    if (event.type === "task.completed" && outputs.push(event.data.output) === replies.length) break;
  }
  expect(outputs).toEqual(replies);
}, 240_000);

// The table in docs/storage.md. It takes minutes.
test.runIf(process.env.STORAGE_COST).for([
  ["200 B, whole", () => madeUpMessages(2000, 200), {}],
  ["200 B, streamed", () => madeUpMessages(2000, 200), { stream: true }],
  ["200 B, streamed, unpadded", () => madeUpMessages(2000, 200), { stream: true, padding: false }],
  ["1 KB, whole", () => madeUpMessages(2000, 1000), {}],
  ["1 KB, streamed", () => madeUpMessages(2000, 1000), { stream: true }],
  ["recorded, whole", () => recordedMessages(2000), {}],
  ["recorded, streamed", () => recordedMessages(2000), { stream: true }],
  ["50 turns, streamed", () => madeUpMessages(100, 200), { stream: true }],
  ["50 turns, streamed, paced", () => madeUpMessages(100, 200), { stream: true, tokenGapMs: 20 }],
  ["22 turns, whole", () => madeUpMessages(44, 200), {}],
])("measures %s", { timeout: 600_000 }, async ([name, messagesOf, options], test) => {
  test.skip(name.startsWith("recorded") && Boolean(recordingsMissing), String(recordingsMissing));
  const { ratio, bytes } = await converse(test, messagesOf(), options);
  console.log(`${name}: ${ratio.toFixed(2)} times`, JSON.stringify(bytes));
});
