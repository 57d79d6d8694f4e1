import type { TurnEnd } from "../protocol/guest.ts";
import type { Limits } from "../protocol/limits.ts";
import { FIRST_STATE_VERSION } from "../protocol/records.ts";
import type { AgentDefinition } from "../sdk/agent.ts";
import { StoredState } from "../state/stored-state.ts";
import { checkValue } from "../state/value.ts";
import { migrated } from "./migration.ts";

/** A session's state as this sandbox keeps it between turns. It is only decoded once a turn looks at it. */
export class Memory {
  version: number;
  #stored: StoredState | Uint8Array[];

  constructor(parts: Uint8Array[], version = FIRST_STATE_VERSION) {
    this.version = version;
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
  /** Set when the turn's copy is of another version than the stored state. */
  #newVersion: number | undefined;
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

  /** Gives a new session its first state, or migrates an old one's, in which case it gives a promise. */
  initialise(agent: AgentDefinition): Promise<void> | undefined {
    const { stateVersion = FIRST_STATE_VERSION } = agent;
    const { isEmpty, version } = this.#memory;
    this.#agent = agent;
    if (isEmpty) this.value = agent.state ? agent.state() : {};
    if (stateVersion === version) return undefined;
    if (isEmpty) {
      this.#newVersion = stateVersion;
      return undefined;
    }
    return migrated(agent, this.#memory.stored.checkout(), version, stateVersion).then((value) => {
      this.value = value;
      this.#newVersion = stateVersion;
    });
  }

  /** What a checkpoint keeps of the state. */
  preview(): { data?: Uint8Array; stateVersion?: number } {
    const data = this.#touched ? this.#memory.stored.preview(this.#plain, this.#limits) : undefined;
    return { data, stateVersion: this.#newVersion };
  }

  /** Throws if the state could not be stored as it is now. */
  check(): void {
    if (this.#touched) checkValue(this.#plain, "state", this.#limits.nesting);
  }

  commit(): Pick<TurnEnd, "change" | "whole" | "stateVersion"> | undefined {
    const change = this.#touched ? this.#memory.stored.commit(this.#plain, this.#limits) : undefined;
    if (this.#newVersion === undefined) return change;
    this.#memory.version = this.#newVersion;
    return { ...change, stateVersion: this.#newVersion };
  }

  get #plain(): unknown {
    return this.#agent.serialize ? this.#agent.serialize(this.#value) : this.#value;
  }
}
