import { DormouseError } from "./errors.ts";

/** By first byte from 0xc4: the size of the length field, and what follows: that many bytes or items, plus `extra` bytes. */
type Shape = [lengthBytes: 0 | 1 | 2 | 4, itemsEach: number, extra: number];

// biome-ignore format: one family of MessagePack types a line
const SHAPES: Shape[] = [
  [1, 0, 0], [2, 0, 0], [4, 0, 0], // bin
  [1, 0, 1], [2, 0, 1], [4, 0, 1], // ext
  [0, 0, 4], [0, 0, 8], // float
  [0, 0, 1], [0, 0, 2], [0, 0, 4], [0, 0, 8], // uint
  [0, 0, 1], [0, 0, 2], [0, 0, 4], [0, 0, 8], // int
  [0, 0, 2], [0, 0, 3], [0, 0, 5], [0, 0, 9], [0, 0, 17], // fixext
  [1, 0, 0], [2, 0, 0], [4, 0, 0], // str
  [2, 1, 0], [4, 1, 0], // array
  [2, 2, 0], [4, 2, 0], // map
];

/**
 * The MessagePack decoder allocates an array as soon as it reads its length, so a few bytes can claim gigabytes.
 * This checks that the bytes hold all that they claim, which bounds decoding by their size.
 * Gives the number of values: each takes a byte here, and many more once it is decoded.
 */
export function assertCompleteMessagePack(bytes: Uint8Array): number {
  let count = 0;
  let offset = 0;
  let expected = 1;
  while (expected > 0 && offset + expected <= bytes.length) {
    const head = bytes[offset++] as number;
    expected--;
    count++;
    if (head < 0x80 || head >= 0xe0) continue;
    if (head < 0xa0) expected += (head & 0x0f) * (head < 0x90 ? 2 : 1);
    else if (head < 0xc0) offset += head & 0x1f;
    else if (head >= 0xc4) {
      const [lengthBytes, itemsEach, extra] = SHAPES[head - 0xc4] as Shape;
      let length = 0;
      for (let i = 0; i < lengthBytes; i++) length = length * 256 + (bytes[offset++] ?? 0);
      if (itemsEach > 0) expected += length * itemsEach;
      else offset += length + extra;
    }
  }
  if (expected > 0 || offset > bytes.length)
    throw new DormouseError("invalid_request", "it ends before its last value");
  return count;
}
