import type { Limits } from "../protocol/limits.ts";
import type { HibernationReason } from "../protocol/records.ts";
import { Admission } from "./admission.ts";
import type { Fold } from "./fold.ts";
import { Gate } from "./gate.ts";
import type { Command, Commit, Emit, Event } from "./messages.ts";
import { Tasks } from "./tasks.ts";
import { Turn } from "./turn.ts";

export interface SessionOptions {
  fold: Fold;
  /** From the lock. */
  newestStamp: number;
  limits: Limits;
  /** The node that runs its turns. Without one the session only takes one dispatch and lets the lock go. */
  node: string | undefined;
}

/** A session under one lock: `(session, event) → commands`. */
export class Session {
  /** The lock is being given up, so a dispatch must go to the session's next life. */
  closing = false;
  readonly #node: string | undefined;
  readonly #limits: Limits;
  readonly #gate: Gate;
  readonly #tasks: Tasks;
  readonly #admission: Admission;
  #commands: Command[] = [];
  readonly #emit: Emit = (command) => this.#commands.push(command);
  #turn: Turn | undefined;
  #hibernation: HibernationReason | undefined;
  #draining: boolean;
  #idle = false;

  constructor({ fold, newestStamp, limits, node }: SessionOptions) {
    this.#node = node;
    this.#limits = limits;
    this.#draining = node === undefined;
    this.#gate = new Gate(fold, newestStamp, this.#emit);
    this.#tasks = new Tasks(this.#gate, newestStamp, this.#emit);
    this.#admission = new Admission(this.#gate, this.#tasks, limits, this.#emit);
    if (node !== undefined) this.#gate.open({ type: "woke", node });
  }

  get idle(): boolean {
    return this.#idle;
  }

  get stateBytes(): number {
    return this.#gate.fold.stateBytes;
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
        this.#turn?.sandboxReady(event);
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
      case "hibernate":
        this.#hibernation ??= event.reason;
        break;
      case "drain":
        this.#draining = true;
        if (event.now || !this.#turn?.begun) this.#turn?.handOn();
        break;
    }
  }

  /** Starts the next turn, or goes idle, or lets the session go. */
  #advance(): void {
    if (this.#turn?.ended) {
      if (this.#turn.wantsHibernation) this.#hibernation ??= "agent";
      this.#turn = undefined;
    }
    if (this.closing || this.#turn) return;
    const task = this.#gate.fold.nextTask;
    if (task && !this.#draining) {
      this.#turn = new Turn(task, this.#gate, this.#tasks, this.#limits, this.#emit);
      return;
    }
    if (this.#admission.deciding) return;
    const reason = this.#draining ? "drain" : this.#hibernation;
    const { exists } = this.#gate.fold;
    if (reason || !exists) {
      this.closing = true;
      if (reason && exists && this.#node !== undefined) this.#gate.append({ type: "hibernated", reason });
      this.#gate.release();
    } else if (!this.#idle) {
      this.#idle = true;
      this.#emit({ type: "idle" });
    }
  }

  #takeCommands(): Command[] {
    const commands = this.#commands;
    this.#commands = [];
    return commands;
  }
}
