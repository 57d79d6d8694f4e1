import { detach } from "../protocol/codec.ts";
import type { Signalled } from "../protocol/records.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import { weightOf } from "./weight.ts";

/** The signals that a session has been sent and no turn has had. */
export class Signals {
  bytes = 0;
  readonly #all = new Map<TaskKey, Signalled>();
  readonly #byName = new Map<string, Set<Signalled>>();

  get size(): number {
    return this.#all.size;
  }

  get list(): Signalled[] {
    return [...this.#all.values()];
  }

  /** Oldest first. */
  named(name: string): Iterable<Signalled> {
    return this.#byName.get(name) ?? [];
  }

  add(record: Signalled): void {
    const signal = { ...record, data: detach(record.data) };
    this.#all.set(signal.key, signal);
    this.#byName.set(signal.name, (this.#byName.get(signal.name) ?? new Set<Signalled>()).add(signal));
    this.bytes += weightOf(signal);
  }

  remove(key: TaskKey): void {
    const signal = this.#all.get(key);
    if (!signal) return;
    this.#all.delete(key);
    this.bytes -= weightOf(signal);
    const others = this.#byName.get(signal.name);
    if (others?.delete(signal) && others.size === 0) this.#byName.delete(signal.name);
  }
}
