import type { Limits } from "../protocol/limits.ts";
import { StoredState } from "../state/stored-state.ts";
import { checkValue } from "../state/value.ts";

/** A session's state as this sandbox keeps it between turns. It is only decoded once a turn looks at it. */
export class Memory {
  #stored: StoredState | Uint8Array[];

  constructor(parts: Uint8Array[]) {
    this.#stored = parts;
  }

  get isEmpty(): boolean {
    return Array.isArray(this.#stored) ? this.#stored.length === 0 : this.#stored.isEmpty;
  }

  get stored(): StoredState {
    if (Array.isArray(this.#stored)) this.#stored = StoredState.load(this.#stored);
    return this.#stored;
  }
}

/** One turn's own copy of the state. */
export class TurnState {
  readonly #memory: Memory;
  readonly #limits: Limits;
  #touched = false;
  #value: unknown;

  constructor(memory: Memory, limits: Limits) {
    this.#memory = memory;
    this.#limits = limits;
  }

  get value(): unknown {
    if (!this.#touched) this.value = this.#memory.stored.checkout();
    return this.#value;
  }

  set value(value: unknown) {
    this.#touched = true;
    this.#value = value;
  }

  /** Gives a new session its first state. */
  initialise(make: () => unknown): void {
    if (this.#memory.isEmpty) this.value = make();
  }

  /** Throws if the state could not be stored as it is now. */
  check(): void {
    if (this.#touched) checkValue(this.#value, "state", this.#limits.nesting);
  }

  commit(): ReturnType<StoredState["commit"]> {
    return this.#touched ? this.#memory.stored.commit(this.#value, this.#limits) : undefined;
  }
}
