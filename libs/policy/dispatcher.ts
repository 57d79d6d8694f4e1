import type { Address } from "../protocol/address.ts";
import { BusyMap } from "../protocol/busy-map.ts";
import type { Dispatch, DispatchAnswer, Task, Verdict } from "../protocol/fleet.ts";
import { inlineSizeOf, isBlob } from "../protocol/payload.ts";
import type { Liveness } from "./liveness.ts";
import { nodeFor } from "./placement.ts";

const MAX_DISPATCH_TASKS = 256;
const MAX_DISPATCH_BYTES = 256 * 1024;
/** Sessions remembered as being somewhere else than their hash says. Forgetting one costs one more round trip. */
const MAX_AWAY = 10_000;

export interface Queued {
  task: Task;
}

export type DispatcherEvent<Item extends Queued> =
  | { type: "task"; address: Address; item: Item }
  /** The session has unfinished tasks and no node at work on them. */
  | { type: "wake"; address: Address }
  /** Every `send` gets exactly one; a time-out is `retry`. */
  | { type: "answer"; dispatch: Dispatch; answer: DispatchAnswer }
  /** Time to send again what was not answered. */
  | { type: "tick" }
  /** Every task that is not yet settled will arrive again, oldest first. */
  | { type: "reset" };

export type DispatcherCommand<Item extends Queued> =
  /** With no `node`, to the state-store. */
  | { type: "send"; node: string | undefined; dispatch: Dispatch }
  /** The journal has the task, or has refused it. */
  | { type: "settle"; address: Address; item: Item; verdict: Verdict };

/** A session's tasks on their way to its journal. The first `dispatch.tasks.length` are in flight. */
interface Line<Item> {
  items: Item[];
  dispatch: Dispatch;
}

export interface DispatcherOptions {
  lease: number;
  nodes: Liveness;
  isFull(): boolean;
}

/** One partition's tasks under one lease: `(dispatcher, event) → commands`. One dispatch is in flight per session. */
export class Dispatcher<Item extends Queued> {
  readonly #options: DispatcherOptions;
  readonly #lines = new BusyMap<Address, Line<Item>>();
  readonly #unanswered = new Set<Line<Item>>();
  readonly #away = new Map<Address, string>();
  #lastId = 0;

  constructor(options: DispatcherOptions) {
    this.#options = options;
  }

  /** The sessions that have a dispatch in flight. */
  get size(): number {
    return this.#lines.size;
  }

  handle(event: DispatcherEvent<Item>): DispatcherCommand<Item>[] {
    switch (event.type) {
      case "task": {
        const line = this.#lines.get(event.address);
        line?.items.push(event.item);
        return line ? [] : [this.#open(event.address, [event.item])];
      }
      case "wake":
        return this.#lines.has(event.address) || this.#options.nodes.ready.length === 0
          ? []
          : [this.#open(event.address, [])];
      case "answer":
        return this.#answered(event.dispatch, event.answer);
      case "tick": {
        const lines = [...this.#unanswered];
        this.#unanswered.clear();
        return lines.map((line) => this.#send(line.dispatch));
      }
      case "reset":
        this.#lines.clear();
        this.#unanswered.clear();
        return [];
    }
  }

  #answered(dispatch: Dispatch, answer: DispatchAnswer): DispatcherCommand<Item>[] {
    const { address } = dispatch;
    const line = this.#lines.get(address);
    if (line?.dispatch !== dispatch) return [];
    if ("heldBy" in answer && this.#options.nodes.isAlive(answer.heldBy)) {
      this.#away.set(address, answer.heldBy);
      if (this.#away.size > MAX_AWAY) this.#away.delete(this.#away.keys().next().value as Address);
      return [{ type: "send", node: answer.heldBy, dispatch }];
    }
    if (!("verdicts" in answer)) {
      // A lock held by a lost node is voided by recovery; until then there is nothing to do but ask again.
      this.#unanswered.add(line);
      return [];
    }
    const commands = line.items.splice(0, dispatch.tasks.length).map(
      (item, index): DispatcherCommand<Item> => ({
        type: "settle",
        address,
        item,
        verdict: answer.verdicts[index] as Verdict,
      }),
    );
    if (line.items.length === 0) this.#lines.delete(address);
    else commands.push(this.#open(address, line.items));
    return commands;
  }

  #open(address: Address, items: Item[]): DispatcherCommand<Item> {
    const tasks: Task[] = [];
    let bytes = 0;
    for (const { task } of items) {
      if (tasks.length >= MAX_DISPATCH_TASKS || bytes >= MAX_DISPATCH_BYTES) break;
      tasks.push(task);
      // The node loads the input of anything but a task straight away.
      bytes +=
        isBlob(task.input) && task.purpose && task.purpose.kind !== "task" ? task.input.size : inlineSizeOf(task.input);
      if (task.purpose) bytes += JSON.stringify(task.purpose).length * 3;
    }
    const { lease, isFull } = this.#options;
    const dispatch: Dispatch = { address, lease, id: ++this.#lastId, tasks, full: isFull() || undefined };
    this.#lines.set(address, { items, dispatch });
    return this.#send(dispatch);
  }

  #send(dispatch: Dispatch): DispatcherCommand<Item> {
    const { ready } = this.#options.nodes;
    const away = this.#away.get(dispatch.address);
    return { type: "send", node: away && ready.includes(away) ? away : nodeFor(dispatch.address, ready), dispatch };
  }
}
