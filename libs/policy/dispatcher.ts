import type { Address } from "../protocol/address.ts";
import { BusyMap } from "../protocol/busy-map.ts";
import type { Dispatch, DispatchAnswer, Task, Verdict, WakeReason } from "../protocol/fleet.ts";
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
  /** The session needs a node. Unless it says otherwise, for its unfinished tasks. */
  | { type: "wake"; address: Address; reason?: WakeReason }
  /** Every `send` gets exactly one; a time-out is `retry`. */
  | { type: "answer"; dispatch: Dispatch; answer: DispatchAnswer }
  /** Time to send again what was not answered. */
  | { type: "tick" }
  /** Every task that is not yet settled will arrive again, oldest first. */
  | { type: "reset" };

export type DispatcherCommand<Item extends Queued> =
  /** With no `node`, to the state-store. */
  | { type: "send"; node: string | undefined; dispatch: Dispatch }
  /** A wake has been answered, or was not needed. */
  | { type: "woken"; address: Address }
  /** No node has room for the session. Whatever tasks came for it are in its journal. */
  | { type: "unplaced"; address: Address }
  /** The journal has the task, or has refused it. */
  | { type: "settle"; address: Address; item: Item; verdict: Verdict };

/** A session's tasks on their way to its journal. The first `dispatch.tasks.length` are in flight. */
interface Line<Item> {
  items: Item[];
  dispatch: Dispatch;
  /** Where it was last sent. */
  node: string | undefined;
  /** Its first node had no room. */
  refused: boolean;
  /** Its turn for room has come while this dispatch was in flight. */
  called: boolean;
}

export interface DispatcherOptions {
  lease: number;
  nodes: Liveness;
  isFull(): boolean;
  /** Whether sessions are waiting for room, which a new task must not overtake. */
  hasQueue?(): boolean;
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
        return this.#wake(event.address, event.reason);
      case "answer":
        return this.#answered(event.dispatch, event.answer);
      case "tick": {
        const lines = [...this.#unanswered];
        this.#unanswered.clear();
        return lines.map((line) => this.#send(line));
      }
      case "reset":
        this.#lines.clear();
        this.#unanswered.clear();
        return [];
    }
  }

  #wake(address: Address, reason: WakeReason | undefined): DispatcherCommand<Item>[] {
    const line = this.#lines.get(address);
    if (!line)
      return [this.#options.nodes.open.length > 0 ? this.#open(address, [], reason) : { type: "unplaced", address }];
    // Or a session whose tasks keep coming would keep losing its turn.
    line.called ||= reason === "room";
    return line.called ? [] : [{ type: "woken", address }];
  }

  #answered(dispatch: Dispatch, answer: DispatchAnswer): DispatcherCommand<Item>[] {
    const { address } = dispatch;
    const line = this.#lines.get(address);
    if (line?.dispatch !== dispatch) return [];
    if ("heldBy" in answer && this.#options.nodes.isAlive(answer.heldBy)) {
      this.#remember(address, answer.heldBy);
      if (line.refused) dispatch.wake = "always";
      return [this.#sendTo(answer.heldBy, line)];
    }
    if ("noRoom" in answer) return this.#placeElsewhere(line);
    if (!("verdicts" in answer)) {
      // A lock held by a lost node is voided by recovery; until then there is nothing to do but ask again.
      if (dispatch.wake === "always") dispatch.wake = undefined;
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
    if (line.refused && line.node !== undefined) this.#remember(address, line.node);
    if (line.refused && line.node === undefined) {
      if (line.called) return [...commands, this.#open(address, line.items, "room")];
      commands.push({ type: "unplaced", address });
    } else if (dispatch.tasks.length === 0 || dispatch.reason || line.called) commands.push({ type: "woken", address });
    return this.#goOn(line, commands);
  }

  #goOn({ items, dispatch: { address } }: Line<Item>, commands: DispatcherCommand<Item>[]): DispatcherCommand<Item>[] {
    if (items.length === 0) this.#lines.delete(address);
    else commands.push(this.#open(address, items));
    return commands;
  }

  /** On a node that has room, or else in the state-store. Either names the holder of a session that is awake. */
  #placeElsewhere(line: Line<Item>): DispatcherCommand<Item>[] {
    const { nodes } = this.#options;
    const { address, tasks, wake } = line.dispatch;
    line.refused = true;
    if (wake !== "never") nodes.markFull(line.node as string);
    const node = wake === "never" ? undefined : nodeFor(address, nodes.open);
    if (node === undefined && tasks.length === 0) return this.#goOn(line, [{ type: "unplaced", address }]);
    return [this.#sendTo(node, line)];
  }

  #remember(address: Address, node: string): void {
    this.#away.set(address, node);
    if (this.#away.size > MAX_AWAY) this.#away.delete(this.#away.keys().next().value as Address);
  }

  #open(address: Address, items: Item[], reason?: WakeReason): DispatcherCommand<Item> {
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
    if (reason) dispatch.reason = reason;
    else if (tasks.length > 0 && this.#options.hasQueue?.()) dispatch.wake = "never";
    const line = { items, dispatch, node: undefined, refused: false, called: false };
    this.#lines.set(address, line);
    return this.#send(line);
  }

  /** To the session's last node, even a full one: only that knows whether the session is still awake there. */
  #send(line: Line<Item>): DispatcherCommand<Item> {
    const { ready } = this.#options.nodes;
    const { address } = line.dispatch;
    const away = this.#away.get(address);
    return this.#sendTo(away && ready.includes(away) ? away : nodeFor(address, ready), line);
  }

  #sendTo(node: string | undefined, line: Line<Item>): DispatcherCommand<Item> {
    line.node = node;
    return { type: "send", node, dispatch: line.dispatch };
  }
}
