import { real } from "./real.ts";

/** A clock that gives its recorded readings first, and then the real time, which it records. */
export class Tape {
  /** Pairs of a time and a count. */
  #recorded: number[];
  #index = 0;
  #used = 0;
  #fresh: number[] = [];
  #last = 0;

  constructor(recorded: number[]) {
    this.#recorded = recorded;
  }

  play(recorded: number[]): void {
    this.#recorded = recorded;
    this.#index = 0;
    this.#used = 0;
  }

  /** Past the recording, a clock that may not go `live` yet stands still. */
  read(live: boolean): number {
    if (this.#index < this.#recorded.length) {
      this.#last = this.#recorded[this.#index] as number;
      if (++this.#used >= (this.#recorded[this.#index + 1] as number)) {
        this.#index += 2;
        this.#used = 0;
      }
      return this.#last;
    }
    // Another node's clock may be ahead of this one's, and time must not run backwards within a turn.
    if (live || this.#last === 0) this.#last = Math.max(this.#last, real.now());
    if (!live) return this.#last;
    const end = this.#fresh.length;
    if (this.#fresh[end - 2] === this.#last) (this.#fresh[end - 1] as number)++;
    else this.#fresh.push(this.#last, 1);
    return this.#last;
  }

  /** The readings since the last call, if any. */
  takeFresh(): number[] | undefined {
    const fresh = this.#fresh;
    if (fresh.length === 0) return undefined;
    this.#fresh = [];
    return fresh;
  }
}
