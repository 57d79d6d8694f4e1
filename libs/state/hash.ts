import { type Bytes, bufferOf, itemsOf, kindOf } from "./kinds.ts";

/** Hashing less than this again is cheaper than remembering it. */
const MIN_REMEMBERED = 1024;

function mix(hash: number, part: number): number {
  const product = Math.imul(hash ^ part, 0x5bd1e995);
  return product ^ (product >>> 15);
}

/** Gives equal storable values equal numbers. It remembers the large ones, which a diff meets again at each level. */
export class Hasher {
  private readonly remembered = new Map<unknown, number>();
  private work = 0;

  hash(value: unknown): number {
    if (typeof value !== "object" || value === null) return this.hashText(String(value), (typeof value).length);
    let hash = this.remembered.get(value);
    if (hash !== undefined) return hash;
    const before = this.work;
    hash = this.hashObject(value);
    if (this.work - before >= MIN_REMEMBERED) this.remembered.set(value, hash);
    return hash;
  }

  private hashObject(value: object): number {
    const kind = kindOf(value);
    if (kind === "date") return this.hash((value as Date).getTime());
    if (kind === "bytes") return this.hash(bufferOf(value as Bytes).toString("latin1"));
    let hash = 1;
    for (const item of itemsOf(value)) hash = mix(mix(hash, 1), this.hash(item));
    return hash;
  }

  private hashText(text: string, seed: number): number {
    this.work += text.length + 8;
    let hash = seed;
    for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
    return mix(hash, text.length);
  }
}
