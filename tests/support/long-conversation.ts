/** A conversation that sends its whole history to the model each turn, and what Redis holds for it. */

import { randomBytes, randomInt } from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { Random } from "../simulation/random.ts";
import { readConversations } from "./conversation-recordings.ts";
import { until } from "./fleet.ts";
import { listen } from "./turns.ts";

/** Cuts a text into messages of one size. */
const cut = (text, count) => {
  const size = Math.floor(text.length / count);
  return Array.from({ length: count }, (_, n) => text.slice(n * size, (n + 1) * size).toWellFormed());
};

/** Made-up words, as unevenly frequent as real ones but in no order, so that they compress less than prose does. */
export function madeUpMessages(count, bytes) {
  const random = new Random(1);
  const letters = "eeeeeetttttaaaaooooiiiinnnnssshhhrrrddllcumwfgypbvk";
  const wordOf = (rank) =>
    Array.from({ length: 2 + random.below(2 + Math.log2(rank + 1)) }, () => random.pick([...letters]));
  const words = Array.from({ length: 8192 }, (_, rank) => wordOf(rank).join(""));
  let text = "";
  while (text.length < count * bytes) text += `${words[random.below(2 ** (1 + random.below(13)))]} `;
  return cut(text, count);
}

/** What people and the model said in the recordings, with no sentence twice. */
export function recordedMessages(count) {
  const sentences = readConversations()
    .flatMap(({ messages }) => messages)
    .filter(({ role, content }) => content && (role === "user" || role === "assistant"))
    .flatMap(({ content }) => content.split(/(?<=[.?!\n])\s/));
  return cut([...new Set(sentences)].join(" "), count);
}

const randomText = (length) => randomBytes(length).toString("base64url").slice(0, length);

/** Answers as OpenAI does, with fresh ids, and with the random padding that it adds to each chunk of a stream. */
export async function startProvider() {
  const provider = { reply: "", tokenGapMs: 0, padding: true };
  const server = createServer(async (request, response) => {
    const body = await buffer(request);
    const streamed = body.includes('"stream":true');
    const { reply, tokenGapMs, padding } = provider;
    const tokens = reply.match(/\s?\S{1,8}|\s/gu);
    const common = {
      id: `chatcmpl-${randomText(29)}`,
      object: streamed ? "chat.completion.chunk" : "chat.completion",
      created: Math.floor(Date.now() / 1000),
      model: "gpt-4.1-mini-2025-04-14",
      service_tier: "default",
      system_fingerprint: "fp_4c2851f862",
    };
    const usage = {
      prompt_tokens: body.length >> 2,
      completion_tokens: tokens.length,
      total_tokens: (body.length >> 2) + tokens.length,
      prompt_tokens_details: { cached_tokens: (body.length >> 9) << 7, audio_tokens: 0 },
      completion_tokens_details: { reasoning_tokens: 0, audio_tokens: 0, accepted_prediction_tokens: 0 },
    };
    response.writeHead(200, {
      "content-type": streamed ? "text/event-stream; charset=utf-8" : "application/json",
      "x-request-id": `req_${randomBytes(16).toString("hex")}`,
      "openai-processing-ms": randomInt(200, 4000),
      "x-ratelimit-remaining-tokens": randomInt(1e6),
      "cf-ray": `${randomBytes(8).toString("hex")}-AMS`,
    });
    if (!streamed) {
      const message = { role: "assistant", content: reply, refusal: null, annotations: [] };
      const choices = [{ index: 0, message, logprobs: null, finish_reason: "stop" }];
      return response.end(JSON.stringify({ ...common, choices, usage }, null, 2));
    }
    const send = (fields, length = 0) => {
      const obfuscation = padding ? randomText((26 - length) % 16) : undefined;
      response.write(`data: ${JSON.stringify({ ...common, usage: null, ...fields, obfuscation })}\n\n`);
    };
    const choicesOf = (delta, finish_reason = null) => ({
      choices: [{ index: 0, delta, logprobs: null, finish_reason }],
    });
    send(choicesOf({ role: "assistant", content: "", refusal: null }));
    for (const content of tokens) {
      if (tokenGapMs > 0) await sleep(tokenGapMs);
      send(choicesOf({ content }), content.length);
    }
    send(choicesOf({}, "stop"));
    send({ choices: [], usage });
    response.end("data: [DONE]\n\n");
  });
  const env = { OPENAI_API_KEY: "sk-loopback", OPENAI_BASE_URL: `http://${await listen(server)}/v1` };
  return Object.assign(provider, { env, stop: () => server.close().closeAllConnections() });
}

/** Runs in the sandbox, from its source text. */
export async function chatTurn({ state }, { input: { content, stream } }) {
  state.messages ??= [];
  state.messages.push({ role: "user", content });
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: "default", messages: state.messages, stream }),
  });
  const text = await response.text();
  const reply = stream
    ? [...text.matchAll(/^data: (\{.*)$/gm)]
        .map(([, json]) => JSON.parse(json).choices[0]?.delta.content ?? "")
        .join("")
    : JSON.parse(text).choices[0].message.content;
  state.messages.push({ role: "assistant", content: reply });
  return reply;
}

/** Waits until an agent's sleeping sessions have nothing left to merge. */
export const merged = (redis, agent) =>
  until(async () => {
    const queues = await Promise.all((await redis.keys("*:merges")).map((key) => redis.zrange(key, 0, "-1")));
    return !queues.flat().some((address) => address.startsWith(`default.${agent}.`));
  }, "the last merge");

/** The memory of an agent's sessions, by the kind of key. `expiring` is replaced snapshots, which go within a minute. */
export async function redisBytesOf(redis, agent) {
  const bytes = { kept: 0, expiring: 0 };
  for (const key of await redis.keys(`*:default.${agent}.*`)) {
    const size = await redis.memory("USAGE", key, "SAMPLES", 0);
    const ttl = await redis.ttl(key);
    for (const kind of ttl > 0 && ttl <= 60 ? ["expiring"] : ["kept", key.split(":")[2]]) {
      bytes[kind] = (bytes[kind] ?? 0) + size;
    }
  }
  return bytes;
}
