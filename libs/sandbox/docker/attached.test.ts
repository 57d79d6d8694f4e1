import fc from "fast-check";
import { expect, test } from "vitest";
import { frameSplitter } from "./attached.ts";

test("parts stdout from stderr wherever the stream is cut", () => {
  const frames = fc.array(fc.tuple(fc.constantFrom(1, 2), fc.uint8Array({ maxLength: 20 })));
  const property = fc.property(frames, fc.infiniteStream(fc.integer({ min: 1, max: 30 })), (frames, sizes) => {
    const stream = Buffer.from(frames.flatMap(([kind, bytes]) => [kind, 0, 0, 0, 0, 0, 0, bytes.length, ...bytes]));
    const [stdout, stderr] = [[], []];
    const split = frameSplitter(
      (bytes) => stdout.push(...bytes),
      (bytes) => stderr.push(...bytes),
    );
    for (let from = 0, to = 0; from < stream.length; from = to) {
      to += sizes.next().value;
      split(stream.subarray(from, to));
    }
    const sentTo = (wanted) => frames.flatMap(([kind, bytes]) => (kind === wanted ? [...bytes] : []));
    expect([stdout, stderr]).toEqual([sentTo(1), sentTo(2)]);
  });
  fc.assert(property, { seed: 1 });
});
