import { createHash } from "node:crypto";
import { type Duration, toMilliseconds } from "../protocol/duration.ts";
import { LABEL, LABEL_RULE } from "../protocol/guest.ts";
import type { Ask, ResponsePart } from "../protocol/records.ts";
import type { Strand } from "./strand.ts";

/** The last time that a Date can hold. */
const END_OF_TIME = 8.64e15;

export function checkLabel(what: string, label: unknown): asserts label is string {
  if (typeof label !== "string" || !LABEL.test(label)) throw new TypeError(`${what} is ${LABEL_RULE}`);
}

export function timeOf(strand: Strand, when: Duration | Date | string): number {
  const time = when instanceof Date ? when.getTime() : strand.now() + toMilliseconds(when);
  if (Number.isNaN(time)) throw new TypeError("the date is not valid");
  return Math.min(END_OF_TIME, Math.max(0, Math.ceil(time)));
}

/** Asks the session for something, as an effect. In a turn that has ended, no answer ever comes. */
export function ask(strand: Strand, what: Ask, data?: Uint8Array): Promise<ResponsePart & { effect: number }> {
  return new Promise((resolve) => {
    if (strand.timeline.closed) return;
    // Its time is left out: that is read from the clock, and the recorded one holds.
    const hash = createHash("sha256").update(JSON.stringify({ ...what, until: undefined }));
    if (data) hash.update(data);
    strand.exchanges.start(strand, { ask: what, data, hash: hash.digest("base64url").slice(0, 22) }, (part, effect) =>
      resolve({ ...part, effect }),
    );
  });
}
