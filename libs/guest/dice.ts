import { type Cipher, createCipheriv, hash } from "node:crypto";
import type { Scope } from "../protocol/records.ts";

/** 32 bytes of key for `crypto`, then 16 for `Math.random`, whose output must say nothing of the key. */
export const SEED_BYTES = 48;
const KEY_BYTES = 32;
const WARM_UP_ROUNDS = 15;

/** The random numbers of one scope, made from the turn's secret seed so that a replay gets the same. */
export class Dice {
  readonly #seed: Uint8Array;
  readonly #scope: Scope;
  readonly #words = new Int32Array(4);
  #cipher: Cipher | undefined;

  constructor(seed: Uint8Array, scope: Scope) {
    this.#seed = seed;
    this.#scope = scope;
    const view = new DataView(seed.buffer, seed.byteOffset + KEY_BYTES);
    const words = this.#words;
    for (let i = 0; i < words.length; i++) words[i] = view.getInt32(i * 4);
    for (let i = 0; i < scope.length; i++) {
      (words[1] as number) ^= scope.charCodeAt(i);
      this.#next();
    }
    for (let i = 0; i < WARM_UP_ROUNDS; i++) this.#next();
  }

  /** In [0, 1), with 53 random bits. */
  float(): number {
    return ((this.#next() >>> 5) * 2 ** 26 + (this.#next() >>> 6)) / 2 ** 53;
  }

  /** An AES-256-CTR key stream: fit for keys and tokens. */
  bytes(length: number): Buffer {
    this.#cipher ??= createCipheriv(
      "aes-256-ctr",
      this.#seed.subarray(0, KEY_BYTES),
      hash("sha256", this.#scope, "buffer").subarray(0, 16),
    );
    return this.#cipher.update(Buffer.alloc(length));
  }

  /** The sfc32 generator. */
  #next(): number {
    const words = this.#words;
    const b = words[1] as number;
    const c = words[2] as number;
    const result = ((words[0] as number) + b + (words[3] as number)) | 0;
    words[0] = b ^ (b >>> 9);
    words[1] = c + (c << 3);
    words[2] = ((c << 21) | (c >>> 11)) + result;
    (words[3] as number)++;
    return result;
  }
}
