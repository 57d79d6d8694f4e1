import type { Ask } from "../protocol/records.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import { listIn } from "./replay.ts";

/** What `receive` listens under. No signal has this name. */
export const NEXT_TASK = "";

const channelOf = (ask: Ask): string | undefined =>
  ask.kind === "signal" ? ask.name : ask.kind === "receive" ? NEXT_TASK : undefined;

/** What a turn has asked its session for, and what it has been offered. */
export class WaitFold {
  /** Not answered yet, by effect. */
  readonly open = new Map<number, Ask>();
  readonly deadlines = new Map<number, number>();
  /** The open waits for each signal's name, oldest first. */
  readonly listeners = new Map<string, number[]>();
  /** The signal or task that each wait was answered with. It stays the session's until the code has had it. */
  readonly offers = new Map<number, TaskKey>();
  readonly offered = new Set<TaskKey>();
  /** The `receive` effects whose tasks are the turn's. */
  readonly taken = new Set<number>();
  readonly #known = new Set<number>();

  has(effect: number): boolean {
    return this.#known.has(effect);
  }

  add(effect: number, ask: Ask): void {
    this.#known.add(effect);
    this.open.set(effect, ask);
    if ("until" in ask && ask.until !== undefined) this.deadlines.set(effect, ask.until);
    const channel = channelOf(ask);
    if (channel !== undefined) listIn(this.listeners, channel).push(effect);
  }

  answer(effect: number, offer: TaskKey | undefined): void {
    const channel = channelOf(this.open.get(effect) as Ask);
    this.open.delete(effect);
    this.deadlines.delete(effect);
    if (channel !== undefined) {
      const listeners = listIn(this.listeners, channel);
      listeners.splice(listeners.lastIndexOf(effect), 1);
      if (listeners.length === 0) this.listeners.delete(channel);
    }
    if (offer === undefined) return;
    this.offers.set(effect, offer);
    this.offered.add(offer);
  }
}
