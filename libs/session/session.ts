import type { Address } from "../protocol/address.ts";
import type { TaskError } from "../protocol/api.ts";
import type { WakeReason } from "../protocol/fleet.ts";
import type { Limits } from "../protocol/limits.ts";
import type { HibernationReason } from "../protocol/records.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import { Admission } from "./admission.ts";
import { Calls } from "./calls.ts";
import { Files } from "./files.ts";
import type { Fold } from "./fold.ts";
import { Gate } from "./gate.ts";
import { cancellation, Inbox } from "./inbox.ts";
import type { Command, Commit, Emit, Event } from "./messages.ts";
import { Schedules } from "./schedules.ts";
import { Tasks } from "./tasks.ts";
import { DUE_SOON_MS, Turn, type TurnOptions } from "./turn.ts";
import { NEXT_TASK } from "./wait-fold.ts";
import { Waits } from "./waits.ts";

const OVERLAPPED = cancellation("the task was interrupted by its schedule's next run");
const NEVER = (): boolean => false;
/** As a time to be woken at. */
const AT_ONCE = 1;

export interface SessionOptions {
  address: Address;
  fold: Fold;
  /** From the lock. */
  newestStamp: number;
  limits: Limits;
  /** The node that runs its turns. Without one the session only takes one dispatch and lets the lock go. */
  node: string | undefined;
  wokenFor?: WakeReason;
  /** The position at which this incarnation began. Above 0 once the id has been deleted. */
  origin?: number;
}

/** A session under one lock: `(session, event) → commands`. */
export class Session {
  /** The lock is being given up, so a dispatch must go to the session's next life. */
  closing = false;
  /** Whether only a drain, its agent or a request may hibernate it now. */
  isKeptAwake: () => boolean = NEVER;
  readonly #node: string | undefined;
  readonly #parts: TurnOptions;
  readonly #schedules: Schedules;
  readonly #files: Files;
  readonly #gate: Gate;
  readonly #admission: Admission;
  #commands: Command[] = [];
  readonly #emit: Emit = (command) => this.#commands.push(command);
  #turn: Turn | undefined;
  #hibernation: HibernationReason | undefined;
  #draining: boolean;
  #idle = false;
  /** The latest time that an event has told of. */
  #now = 0;

  constructor({ address, fold, newestStamp, limits, node, wokenFor, origin = 0 }: SessionOptions) {
    const emit = this.#emit;
    const gate = new Gate(fold, newestStamp, emit);
    const tasks = new Tasks(address, gate, newestStamp, emit);
    const files = new Files(gate, tasks, limits, emit);
    const waits = new Waits(address, gate, tasks, files, emit);
    const calls = new Calls(address, gate, waits, limits);
    this.#node = node;
    this.#draining = node === undefined;
    this.#gate = gate;
    this.#files = files;
    this.#parts = { gate, tasks, waits, calls, files, limits, emit };
    const inbox = new Inbox({ ...this.#parts, origin, cancel: (key, error) => this.#cancel(key, error) });
    this.#admission = new Admission(gate, tasks, inbox, emit);
    this.#schedules = new Schedules(address, gate, tasks, limits, (key) => this.#cancel(key, OVERLAPPED));
    waits.onAnswer = (effect, part) => this.#turn?.deliver(effect, part);
    if (node !== undefined) gate.open({ type: "woke", node, reason: wokenFor });
    waits.matchAll();
  }

  get idle(): boolean {
    return this.#idle;
  }

  /** To read, and never to apply records to. */
  get fold(): Fold {
    return this.#gate.fold;
  }

  handle(event: Event): Command[] {
    if (!this.closing || event.type === "committed") {
      this.#apply(event);
      this.#advance();
    } else if (event.type === "dispatch") {
      this.#emit({ type: "answer", caller: event.caller, answer: { retry: true } });
    }
    return this.#takeCommands();
  }

  /** The next records to make durable, if there are any and no commit is in flight. Report back with `committed`. */
  takeCommit(): Commit | undefined {
    return this.#gate.takeCommit();
  }

  /** The lock is lost. Nothing held at the gate will ever leave; the commands only clean up. */
  abandon(): Command[] {
    this.closing = true;
    this.#turn?.handOn();
    this.#turn = undefined;
    this.#admission.close();
    return this.#takeCommands();
  }

  #apply(event: Event): void {
    switch (event.type) {
      case "dispatch":
        this.#idle = false;
        this.#now = event.now;
        // After an outage the alarm is late, and what arrives now must not beat a time-out that has passed.
        if (this.#gate.fold.turn) this.#parts.waits.expire(event.now);
        this.#admission.dispatch(event.dispatch, event.caller, event.allNew === true);
        break;
      case "looked-up":
        this.#admission.lookedUp(event.query, event.found);
        break;
      case "committed":
        this.#gate.committed();
        this.#admission.answer();
        break;
      case "sandbox-ready":
        this.#turn?.sandboxReady(event.version, event.rules);
        break;
      case "time":
        this.#tick(event.now, event.isDeclared);
        break;
      case "lingered":
        this.#now = event.now;
        this.#turn?.suspend(event.now);
        break;
      case "input-loaded":
        this.#parts.waits.inputLoaded(event.key, event.bytes);
        // The wait may be left open, if the task was cancelled meanwhile.
        this.#turn?.suspend(this.#now);
        break;
      case "spent":
        this.#gate.append({ type: "spent", usage: event.usage });
        break;
      case "interrupt":
        if (this.#turn) this.#cancel(this.#turn.task.key, event.error);
        break;
      case "guest":
        this.#turn?.guestSaid(event.message);
        break;
      case "response":
        this.#turn?.responded(event.effect, event.part);
        break;
      case "sandbox-died":
        this.#turn?.sandboxDied(event.death);
        break;
      case "turn-failed":
        this.#turn?.fail(event.error);
        break;
      case "files":
        this.#files.handle(event);
        this.#turn?.endIfDue();
        if (event.what !== "unpacked") break;
        this.#parts.waits.match(NEXT_TASK);
        this.#turn?.suspend(this.#now);
        break;
      case "hibernate":
        // A turn that waits beside its background processes is not idle: sleep would stop them.
        if (event.reason !== "idle" || !this.#gate.fold.turn) this.#hibernation ??= event.reason;
        break;
      case "drain":
        this.#draining = true;
        if (event.now || !this.#turn?.begun) this.#turn?.handOn();
        break;
    }
  }

  #tick(now: number, isDeclared: (name: string) => boolean): void {
    const { tasks, waits } = this.#parts;
    this.#now = now;
    // The alarm is spent, so whatever is due next needs a new one.
    this.#gate.wakeAt = Number.POSITIVE_INFINITY;
    if ((this.#gate.fold.turn?.suspended?.until ?? Number.POSITIVE_INFINITY) <= now) tasks.resume();
    waits.expire(now);
    this.#schedules.fire(now, isDeclared);
    waits.match(NEXT_TASK);
  }

  /** A task that has not begun ends at once. A turn is asked to, so that it keeps its changes. */
  #cancel(key: TaskKey, error: TaskError): void {
    const { gate, tasks } = this.#parts;
    const { turn, inbox } = gate.fold;
    if (turn?.key === key) {
      if (turn.interruption) return;
      tasks.resume();
      gate.append({ type: "interrupted", error });
      this.#turn?.interrupt(error);
    } else if (inbox.has(key)) {
      if (this.#turn?.task.key === key) this.#turn.fail(error);
      else tasks.end(key, { error });
    }
  }

  /** Starts the next turn, or goes idle, or lets the session go. */
  #advance(): void {
    if (this.closing) return;
    if (this.#draining) this.#turn?.suspend(Number.NEGATIVE_INFINITY);
    if (this.#turn?.over) {
      if (this.#turn.wantsHibernation) this.#hibernation ??= "agent";
      this.#turn = undefined;
    }
    const { nextTask, turn, exists } = this.#gate.fold;
    const wakeAt = this.#setAlarm();
    if (this.#turn) return;
    if (nextTask && !turn?.suspended && !this.#draining) {
      this.#idle = false;
      if (this.#files.admit(nextTask)) this.#turn = new Turn(nextTask, this.#parts);
      return;
    }
    if (this.#admission.deciding) return;
    if (!this.#draining && turn && wakeAt < this.#now + DUE_SOON_MS) return;
    // Sleep stops background processes, so a waiting turn that has some sleeps only when it must.
    const sleepsMeanwhile = turn && !this.#files.busy && !this.isKeptAwake();
    const reason = this.#draining ? "drain" : sleepsMeanwhile ? "waiting" : this.#hibernation;
    if (reason || !exists) {
      if (!this.#files.maySleep()) return;
      this.closing = true;
      if (reason && exists && this.#node !== undefined) this.#gate.append({ type: "hibernated", reason });
      // So that it goes on being awake, on another node.
      if (reason === "drain" && exists && !this.#hibernation && this.isKeptAwake()) this.#gate.wakeAt = AT_ONCE;
      this.#gate.release();
    } else if (!this.#idle) {
      this.#idle = true;
      this.#emit({ type: "idle" });
    }
  }

  #setAlarm(): number {
    const at = Math.min(this.#parts.waits.nextDeadline, this.#schedules.nextDue);
    if (at !== this.#gate.wakeAt) this.#emit({ type: "alarm", at });
    this.#gate.wakeAt = at;
    return at;
  }

  #takeCommands(): Command[] {
    const commands = this.#commands;
    this.#commands = [];
    return commands;
  }
}
