import { createHash } from "node:crypto";
import type { Message } from "./turns.ts";

/** As JSON. */
export const MESSAGE_BYTES = 200;
const CONTENT_LENGTH = MESSAGE_BYTES - JSON.stringify({ role: "user", content: "" }).length;
/** More than the longest history, so that none holds a message twice. */
const MESSAGE_COUNT = 16_384;
const WORD_COUNT = 2048;

const noise = (seed: string, bytes: number): Buffer =>
  createHash("shake128", { outputLength: bytes }).update(seed).digest();

// Words that recur, so that a history compresses, but no better than prose does.
const WORDS = Array.from({ length: WORD_COUNT }, (_, index) =>
  String.fromCharCode(...noise(`word ${index}`, 3 + (index % 5)).map((byte) => 97 + (byte % 26))),
);

const MESSAGES = Array.from({ length: MESSAGE_COUNT }, (_, index): Message => {
  const picks = noise(`message ${index}`, CONTENT_LENGTH);
  const words = Array.from({ length: CONTENT_LENGTH / 4 }, (_, at) => WORDS[picks.readUInt16LE(at * 2) % WORD_COUNT]);
  return { role: "user", content: words.join(" ").padEnd(CONTENT_LENGTH, ".").slice(0, CONTENT_LENGTH) };
});

/** The same in every run, for every system. */
export const messageAt = (index: number): Message => MESSAGES[index % MESSAGE_COUNT];
