import { detach } from "../protocol/codec.ts";
import { routeOf } from "../protocol/guest.ts";
import type { Requested } from "../protocol/records.ts";

const ROUTES_KEPT = 4;
/** Smaller bodies are stored whole and do not push a prompt out. */
const SMALLEST_KEPT = 512;
const BLOCK = 1024;

/** The last body sent to each recent route, so that a growing prompt is stored as its growth. */
export class RecentRequests {
  readonly #bodies: Map<string, Uint8Array>;

  constructor(entries: [string, Uint8Array][] = []) {
    this.#bodies = new Map(entries.map(([route, body]) => [route, detach(body)]));
  }

  get entries(): [string, Uint8Array][] {
    return [...this.#bodies];
  }

  get bytes(): number {
    let total = 0;
    for (const body of this.#bodies.values()) total += body.length;
    return total;
  }

  difference(route: string, body: Uint8Array | undefined): Pick<Requested, "keep" | "data"> {
    const last = this.#bodies.get(route);
    if (!last || !body) return { data: body };
    const shorter = Math.min(last.length, body.length);
    const prefix = sharedLength(shorter, (from, to) => same(last.subarray(from, to), body.subarray(from, to)));
    const suffix = sharedLength(shorter - prefix, (from, to) =>
      same(last.subarray(last.length - to, last.length - from), body.subarray(body.length - to, body.length - from)),
    );
    return { keep: [prefix, suffix], data: body.subarray(prefix, body.length - suffix) };
  }

  /** Gives the request's whole body. */
  apply({ method, url, keep, data }: Requested): Uint8Array | undefined {
    const route = routeOf(method, url);
    const last = this.#bodies.get(route);
    const body =
      keep && last && data
        ? Buffer.concat([last.subarray(0, keep[0]), data, last.subarray(last.length - keep[1])])
        : data;
    if (body && body.length >= SMALLEST_KEPT) {
      this.#bodies.delete(route);
      this.#bodies.set(route, detach(body));
      if (this.#bodies.size > ROUTES_KEPT) this.#bodies.delete(this.#bodies.keys().next().value as string);
    }
    return body;
  }
}

const same = (a: Uint8Array, b: Uint8Array): boolean => Buffer.compare(a, b) === 0;

/** Compares natively in blocks that grow while they match and halve once they do not. */
function sharedLength(most: number, matches: (from: number, to: number) => boolean): number {
  let length = 0;
  for (let step = BLOCK, growing = true; step >= 1 && length < most; ) {
    const to = Math.min(most, length + step);
    if (matches(length, to)) length = to;
    else growing = false;
    step = growing ? step * 2 : step >> 1;
  }
  return length;
}
