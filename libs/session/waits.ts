import type { Address } from "../protocol/address.ts";
import type { AskMessage } from "../protocol/guest.ts";
import { isBlob } from "../protocol/payload.ts";
import { type ResponsePart, TIMED_OUT } from "../protocol/records.ts";
import { type TaskKey, taskIdOf } from "../protocol/task-key.ts";
import type { Files } from "./files.ts";
import type { Gate } from "./gate.ts";
import type { Emit } from "./messages.ts";
import type { Tasks } from "./tasks.ts";
import type { TurnFold } from "./turn-fold.ts";
import { NEXT_TASK } from "./wait-fold.ts";

const TIME_OUT: ResponsePart = { error: { code: TIMED_OUT, message: "the wait timed out" } };

/**
 * Answers what a turn waits for: time, signals, tasks and other agents. It needs no sandbox, and it alone decides
 * between a signal and its time-out, so a signal is either given to the turn or kept.
 */
export class Waits {
  /** Called with each answer once it is a record. */
  onAnswer: (effect: number, part: ResponsePart) => void = () => {};
  readonly #address: Address;
  readonly #gate: Gate;
  readonly #tasks: Tasks;
  readonly #files: Files;
  readonly #emit: Emit;
  /** The large input that a `receive` is about to be answered with. */
  #input: { key: TaskKey; bytes?: Uint8Array } | undefined;

  constructor(address: Address, gate: Gate, tasks: Tasks, files: Files, emit: Emit) {
    this.#files = files;
    this.#address = address;
    this.#gate = gate;
    this.#tasks = tasks;
    this.#emit = emit;
  }

  get nextDeadline(): number {
    const { turn } = this.#gate.fold;
    if (!turn || turn.interruption) return Number.POSITIVE_INFINITY;
    let next = turn.suspended?.until ?? Number.POSITIVE_INFINITY;
    for (const until of turn.waits.deadlines.values()) next = Math.min(next, until);
    return next;
  }

  /** An answer is on its way that only this node will give, so the turn is not idle. */
  get answering(): boolean {
    if ((this.#input && !this.#input.bytes) || this.#files.isUnpacking) return true;
    for (const { kind } of this.#gate.fold.turn?.waits.open.values() ?? []) if (kind === "sync") return true;
    return false;
  }

  /** Gives whether the journal did not have it yet. */
  ask({ effect, scope, hash, ask }: AskMessage): boolean {
    const turn = this.#gate.fold.turn as TurnFold;
    const isNew = !turn.waits.has(effect) && !turn.effects.has(effect);
    if (isNew) this.#gate.append({ type: "asked", effect, scope, hash, ask });
    if (ask.kind === "sync") this.#gate.hold(() => turn === this.#gate.fold.turn && this.answer(effect, {}));
    else if (ask.kind === "signal") this.match(ask.name);
    else if (ask.kind === "receive") this.match(NEXT_TASK);
    return isNew;
  }

  /**
   * Gives the oldest signals of this name, or the oldest queued tasks, to the newest waits.
   * An older wait may have lost a race in a loop, and then nobody is listening to it.
   */
  match(name: string): void {
    const { turn, signals, inbox } = this.#gate.fold;
    if (!turn?.waits.listeners.has(name) || turn.interruption) return;
    for (const offer of name === NEXT_TASK ? inbox.values() : signals.named(name)) {
      const effect = turn.waits.listeners.get(name)?.at(-1);
      if (effect === undefined) return;
      const { key } = offer;
      if (key === turn.key || turn.waits.offered.has(key)) continue;
      if (offer.type === "signalled") {
        this.answer(effect, { data: offer.data, offer: key, from: offer.sender });
        continue;
      }
      // No later task may overtake a rewind, which waits for the turn's end. Other files go in while the turn waits.
      if (offer.restore) return;
      if (!this.#files.bringIn(offer)) {
        this.#tasks.resume();
        return;
      }
      const data = isBlob(offer.input) ? (this.#input?.key === key ? this.#input.bytes : undefined) : offer.input;
      if (data) {
        this.#input = undefined;
        this.answer(effect, { data, offer: key, from: taskIdOf(this.#address, key) });
        continue;
      }
      // Nobody wakes a suspended turn after a crash, and this one has an input to be offered.
      this.#tasks.resume();
      if (this.#input?.key !== key) this.#emit({ type: "load-input", key, input: offer.input });
      this.#input = { key };
      return;
    }
  }

  /** Pairs whatever a commit that was cut short by a crash left unpaired. */
  matchAll(): void {
    for (const name of [...(this.#gate.fold.turn?.waits.listeners.keys() ?? [])]) this.match(name);
  }

  inputLoaded(key: TaskKey, bytes: Uint8Array): void {
    if (this.#input?.key !== key) return;
    this.#input.bytes = bytes;
    this.match(NEXT_TASK);
  }

  expire(now: number): void {
    const waits = this.#gate.fold.turn?.waits;
    const due = [...(waits?.deadlines ?? [])].filter(([, until]) => until <= now).sort((a, b) => a[1] - b[1]);
    for (const [effect] of due) this.answer(effect, waits?.open.get(effect)?.kind === "sleep" ? {} : TIME_OUT);
  }

  /** Does nothing unless the wait is open. */
  answer(effect: number, answer: ResponsePart): void {
    const { turn } = this.#gate.fold;
    const kind = turn?.waits.open.get(effect)?.kind;
    // An interrupted turn waits for nothing but the end of its calls.
    if (!kind || (turn?.interruption && kind !== "call") || this.#gate.closed) return;
    const part: ResponsePart = { ...answer, done: true };
    // First, so that no commit ends on an answered wait whose turn still counts as asleep.
    this.#tasks.resume();
    this.#gate.append({ type: "responded", effect, ...part });
    this.onAnswer(effect, part);
  }
}
