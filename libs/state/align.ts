/** The items `[from, to)` of the stored sequence became `[liveFrom, liveTo)` of the live one. */
export interface Gap {
  from: number;
  to: number;
  liveFrom: number;
  liveTo: number;
}

type Tokens = Int32Array | Uint16Array;

/** A stored sequence and a live one. */
export interface Sequences {
  /** How many items are equal from these two positions on (step 1) or just before them (step -1), up to `max`. */
  run(at: number, liveAt: number, max: number, step: 1 | -1): number;
  /** A number for each item on either side of the gap, equal for equal items. */
  tokens(gap: Gap): [stored: Tokens, live: Tokens];
  /** The lengths of common run to look for, longest first: a short one may be chance if items repeat. */
  anchorLengths: number[];
}

const MAX_SLIDE = 16;
const MAX_INDEXED = 1024;
const MULTIPLIER = 0x01000193;

/** Where two sequences differ, in linear time. The gaps are small for the changes that programs make, not minimal. */
export function align(sequences: Sequences, length: number, liveLength: number): Gap[] {
  const gap = trim(sequences, { from: 0, to: length, liveFrom: 0, liveTo: liveLength });
  if (longerSide(gap) === 0) return [];
  if (shorterSide(gap) === 0 || longerSide(gap) === 1) return [gap];
  return slide(sequences, gap) ?? splitAtAnchors(sequences, gap);
}

const shorterSide = (gap: Gap): number => Math.min(gap.to - gap.from, gap.liveTo - gap.liveFrom);
const longerSide = (gap: Gap): number => Math.max(gap.to - gap.from, gap.liveTo - gap.liveFrom);

function trim(sequences: Sequences, gap: Gap): Gap {
  const head = sequences.run(gap.from, gap.liveFrom, shorterSide(gap), 1);
  const tail = sequences.run(gap.to, gap.liveTo, shorterSide(gap) - head, -1);
  return { from: gap.from + head, to: gap.to - tail, liveFrom: gap.liveFrom + head, liveTo: gap.liveTo - tail };
}

/** A window that slid a little is the commonest change after an append, and shows without hashing anything. */
function slide(sequences: Sequences, { from, to, liveFrom, liveTo }: Gap): Gap[] | undefined {
  for (let dropped = 1; dropped <= MAX_SLIDE; dropped++) {
    const kept = to - from - dropped;
    if (kept < dropped) break;
    if (kept <= liveTo - liveFrom && sequences.run(from + dropped, liveFrom, kept, 1) === kept)
      return [
        { from, to: from + dropped, liveFrom, liveTo: liveFrom },
        { from: to, to, liveFrom: liveFrom + kept, liveTo },
      ];
  }
  return undefined;
}

function splitAtAnchors(sequences: Sequences, whole: Gap): Gap[] {
  const lengths = sequences.anchorLengths.filter((length) => length <= shorterSide(whole));
  if (lengths.length === 0) return [whole];
  const [stored, live] = sequences.tokens(whole);

  function split(gap: Gap, length: number): Gap[] {
    const gaps: Gap[] = [];
    let { from, liveFrom } = gap;
    const rest = { ...gap };
    while (shorterSide(rest) >= length) {
      const anchor = nearestAnchor(
        stored.subarray(rest.from - whole.from, rest.to - whole.from),
        live.subarray(rest.liveFrom - whole.liveFrom, rest.liveTo - whole.liveFrom),
        length,
      );
      if (!anchor) break;
      rest.from += anchor.at;
      rest.liveFrom += anchor.liveAt;
      // Hashes only propose. What they got wrong stays in the gap and is not searched again.
      const common = sequences.run(rest.from, rest.liveFrom, shorterSide(rest), 1);
      if (common > 0) {
        gaps.push(trim(sequences, { from, to: rest.from, liveFrom, liveTo: rest.liveFrom }));
        from = rest.from + common;
        liveFrom = rest.liveFrom + common;
      }
      rest.from += Math.max(common, length);
      rest.liveFrom += Math.max(common, length);
    }
    gaps.push({ ...gap, from, liveFrom });
    return gaps.filter((found) => longerSide(found) > 0);
  }

  return lengths.reduce((gaps, length) => gaps.flatMap((gap) => split(gap, length)), [whole]);
}

/** Looks for `length` common tokens ever further from the start, so that the cost follows the distance. */
function nearestAnchor(stored: Tokens, live: Tokens, length: number): { at: number; liveAt: number } | undefined {
  for (let reach = Math.max(length, 8); ; reach *= 4) {
    const hashes = rollingHashes(stored, length, reach);
    const stride = Math.ceil(hashes.length / MAX_INDEXED);
    const positions = new Map<number, number>();
    // Answers most look-ups several times faster than the Map.
    const filter = new Uint8Array(reach <= 32 ? 64 : 16 * MAX_INDEXED);
    const slotOf = (hash: number): number => (hash ^ (hash >>> 16)) & (filter.length - 1);
    for (let at = 0; at < hashes.length; at += stride) {
      const hash = hashes[at] as number;
      if (!positions.has(hash)) positions.set(hash, at);
      filter[slotOf(hash)] = 1;
    }

    const liveHashes = rollingHashes(live, length, reach);
    let nearest: { at: number; liveAt: number } | undefined;
    let distance = Infinity;
    for (let liveAt = 0; liveAt < liveHashes.length && liveAt < distance; liveAt++) {
      const hash = liveHashes[liveAt] as number;
      const at = filter[slotOf(hash)] ? positions.get(hash) : undefined;
      if (at !== undefined && at + liveAt < distance) {
        nearest = { at, liveAt };
        distance = at + liveAt;
      }
    }
    if (nearest || reach + length > Math.max(stored.length, live.length)) return nearest;
  }
}

/** The hash of the `length` tokens at each of the first `count` positions. */
function rollingHashes(tokens: Tokens, length: number, count: number): Int32Array {
  const hashes = new Int32Array(Math.min(count, tokens.length - length + 1));
  let hash = 0;
  let power = 1;
  for (let at = 0; at < length; at++) {
    hash = (Math.imul(hash, MULTIPLIER) + (tokens[at] as number)) | 0;
    power = Math.imul(power, MULTIPLIER);
  }
  hashes[0] = hash;
  for (let at = 1; at < hashes.length; at++) {
    const leaving = Math.imul(tokens[at - 1] as number, power);
    hash = (Math.imul(hash, MULTIPLIER) + (tokens[at + length - 1] as number) - leaving) | 0;
    hashes[at] = hash;
  }
  return hashes;
}
