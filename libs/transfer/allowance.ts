import { DormouseError } from "../protocol/errors.ts";

/** A small transfer still counts for its connection. */
const LEAST_BYTES = 64 * 1024;

/** The memory that one process's transfers may hold between them. */
export class Allowance {
  readonly #service: string;
  #left: number;

  constructor(service: string, bytes: number) {
    this.#service = service;
    this.#left = bytes;
  }

  /** Holds `bytes` of it during the transfer. Refuses at once if too little is left. */
  async hold<Result>(bytes: number, transfer: () => Promise<Result>): Promise<Result> {
    const held = Math.max(bytes, LEAST_BYTES);
    if (held > this.#left)
      throw new DormouseError("unavailable", `the ${this.#service} is moving as many files as it can at once`);
    this.#left -= held;
    try {
      return await transfer();
    } finally {
      this.#left += held;
    }
  }
}
