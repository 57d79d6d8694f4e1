import { align, type Gap } from "./align.ts";

const ANCHOR_LENGTHS = [512, 24];

function unitsOf(text: string): Uint16Array {
  const units = new Uint16Array(text.length);
  Buffer.from(units.buffer).write(text, "utf16le");
  return units;
}

/** Where two strings differ. */
export function alignText(stored: string, live: string): Gap[] {
  /** Compares whole slices, which the engine does many times faster than a loop: growing ones, then halves. */
  function run(at: number, liveAt: number, max: number, step: 1 | -1): number {
    let common = 0;
    let growing = true;
    for (let size = 16; size >= 1; size = growing ? size * 2 : size / 2) {
      const offset = step === 1 ? common : -common - size;
      const same =
        common + size <= max &&
        stored.slice(at + offset, at + offset + size) === live.slice(liveAt + offset, liveAt + offset + size);
      if (same) common += size;
      else growing = false;
    }
    return common;
  }

  const tokens = (gap: Gap): [Uint16Array, Uint16Array] => [
    unitsOf(stored.slice(gap.from, gap.to)),
    unitsOf(live.slice(gap.liveFrom, gap.liveTo)),
  ];
  return align({ run, tokens, anchorLengths: ANCHOR_LENGTHS }, stored.length, live.length);
}
