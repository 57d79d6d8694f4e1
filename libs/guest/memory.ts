import type { Limits } from "../protocol/limits.ts";
import type { AgentDefinition } from "../sdk/agent.ts";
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
  #agent: Pick<AgentDefinition, "serialize" | "deserialize"> = {};

  constructor(memory: Memory, limits: Limits) {
    this.#memory = memory;
    this.#limits = limits;
  }

  get value(): unknown {
    if (!this.#touched) {
      const stored = this.#memory.stored.checkout();
      this.value = this.#agent.deserialize ? this.#agent.deserialize(stored) : stored;
    }
    return this.#value;
  }

  set value(value: unknown) {
    this.#touched = true;
    this.#value = value;
  }

  /** Gives a new session its first state. */
  initialise(agent: AgentDefinition): void {
    this.#agent = agent;
    if (this.#memory.isEmpty) this.value = agent.state ? agent.state() : {};
  }

  /** Throws if the state could not be stored as it is now. */
  check(): void {
    if (this.#touched) checkValue(this.#plain, "state", this.#limits.nesting);
  }

  commit(): ReturnType<StoredState["commit"]> {
    return this.#touched ? this.#memory.stored.commit(this.#plain, this.#limits) : undefined;
  }

  get #plain(): unknown {
    return this.#agent.serialize ? this.#agent.serialize(this.#value) : this.#value;
  }
}
