import { randomBytes } from "node:crypto";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { encode } from "./codec.ts";
import { FrameReader, FrameWriter } from "./frames.ts";

const LIMITS = { messageBytes: 40_000, attachmentBytes: 100_000 };

function written(send) {
  const stream = new PassThrough();
  send(new FrameWriter(stream));
  setImmediate(() => stream.end());
  return buffer(stream);
}

const framesOf = (messages) =>
  written((writer) => {
    for (const message of messages) writer.send(message);
  });

function read(chunks) {
  const reader = new FrameReader(LIMITS);
  const messages = [];
  for (const chunk of chunks) reader.read(chunk, (message) => messages.push(message));
  return messages;
}

const expectSame = (actual, expected) => expect(Buffer.compare(encode(actual), encode(expected))).toBe(0);

test("messages and their attachments arrive whole however the bytes are split", async () => {
  const sizes = [0, 32 * 1024 - 1, 32 * 1024, 50_000];
  const pair = [randomBytes(40_000), randomBytes(50_000)];
  const messages = [1, ...sizes.map((size) => ({ size, data: randomBytes(size) })), pair, "end"];
  const bytes = await framesOf(messages);
  expectSame(read(Array.from(bytes, (_, at) => bytes.subarray(at, at + 1))), messages);
  fc.assert(
    fc.property(fc.array(fc.nat(bytes.length)), (cuts) => {
      const starts = [0, ...cuts.sort((a, b) => a - b)];
      expectSame(read(starts.map((start, index) => bytes.subarray(start, starts[index + 1]))), messages);
    }),
    { seed: 1 },
  );
});

test("a message that cannot be encoded leaves no attachment for the next", async () => {
  const next = { data: randomBytes(40_000) };
  const bytes = await written((writer) => {
    expect(() => writer.send([randomBytes(40_000), () => {}])).toThrow();
    writer.send(next);
  });
  expectSame(read([bytes]), [next]);
});

test.each([
  ["an empty message", "00000000", "not allowed"],
  ["a message over the limit", "00009c41", "not allowed"],
  ["an attachment over the limit", "ffffffff", "not allowed"],
  ["a tiny attachment", "80000001", "not allowed"],
  ["an array that claims gigabytes", "00000005ddffffffff", "ends before"],
  ["bytes after the message", "000000020101", "Extra"],
  ["a key that would set a prototype", `0000000c81a9${Buffer.from("__proto__").toString("hex")}80`, "__proto__"],
])("%s is refused", (_, hex, cause) => {
  expect(() => read([Buffer.from(hex, "hex")])).toThrow(cause);
});

test("attachments are limited together, for each message anew", async () => {
  const data = Buffer.alloc(60_000);
  expect(read([await framesOf([data, data])])).toHaveLength(2);
  const together = await framesOf([[data, data]]);
  expect(() => read([together])).toThrow("not allowed");
});

test("damaged bytes give the same messages or the same error however they are split", async () => {
  const sound = await framesOf([{ type: "emitted", data: Buffer.from("data") }, [1, "two", 3.5], { type: "end" }]);
  const outcomeOf = (...chunks) => {
    try {
      return read(chunks);
    } catch (error) {
      return error.message;
    }
  };
  const place = fc.nat(sound.length - 1);
  fc.assert(
    fc.property(place, fc.nat(255), place, (at, byte, cut) => {
      const bytes = Buffer.from(sound).fill(byte, at, at + 1);
      expect(outcomeOf(bytes.subarray(0, cut), bytes.subarray(cut))).toEqual(outcomeOf(bytes));
    }),
    { seed: 2, numRuns: 1000 },
  );
});
