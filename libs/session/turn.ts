import type { TaskError } from "../protocol/api.ts";
import type { FetchMessage, TurnEnd, TurnMessage, WaitingMessage } from "../protocol/guest.ts";
import type { Limits } from "../protocol/limits.ts";
import { isModelCall } from "../protocol/models.ts";
import { type Accepted, FIRST_STATE_VERSION, type ResponsePart } from "../protocol/records.ts";
import type { Calls } from "./calls.ts";
import { Effects } from "./effects.ts";
import type { Files } from "./files.ts";
import type { Gate } from "./gate.ts";
import type { Emit, SandboxDeath, TurnRules } from "./messages.ts";
import type { Outcome, Tasks } from "./tasks.ts";
import type { TurnFold } from "./turn-fold.ts";
import { noRoomForSchedule, overBudget, overgrown, oversized } from "./turn-limits.ts";
import type { Waits } from "./waits.ts";

/** A sandbox can be killed from outside, so one crash proves nothing about the turn that was alone in it. */
const MAX_CRASHES_ALONE = 3;
/** A waiting turn keeps its sandbox for a moment, and for longer the more there is to replay. */
const LINGER_MS = 200;
const LINGER_MS_PER_EFFECT = 5;
/** A wait that ends within this time is sat out awake. */
export const DUE_SOON_MS = 1000;

/** Records that the code makes without doing anything, so they do not end a pause. */
const QUIET = new Set<TurnMessage["type"]>(["seeded", "read", "fired", "seen", "waiting", "replayed"]);

/** What still counts once a turn is interrupted: it tells which signals and tasks the code has had. */
const SETTLING = new Set<TurnMessage["type"]>(["seen", "took", "reply"]);

export interface TurnOptions {
  gate: Gate;
  tasks: Tasks;
  waits: Waits;
  calls: Calls;
  files: Files;
  limits: Limits;
  emit: Emit;
}

/** One task's run on this node, through as many sandboxes as it takes, until it ends or is suspended. */
export class Turn {
  readonly task: Accepted;
  over = false;
  wantsHibernation = false;
  readonly #parts: TurnOptions;
  #effects: Effects | undefined;
  #rules: TurnRules | undefined;
  #running = false;
  #alone = false;
  #crashes = 0;
  #partsSent = 0;
  /** The sandbox's last word, while nothing has happened since. */
  #waiting: WaitingMessage | undefined;
  /** Records the end of a turn that has left its sandbox. */
  #recordEnd: (() => void) | undefined;

  constructor(task: Accepted, parts: TurnOptions) {
    this.task = task;
    this.#parts = parts;
    this.#findSandbox();
  }

  /** Its code has run on this node. */
  get begun(): boolean {
    return this.#effects !== undefined;
  }

  sandboxReady(version: string, rules: TurnRules): void {
    const { gate, tasks, emit } = this.#parts;
    if (!gate.fold.turn) tasks.start(this.task.key, version);
    this.#rules = rules;
    if (!this.#effects) {
      this.#effects = new Effects(this.task.key, gate, rules.isIdempotent, (command) =>
        command.type === "deliver" ? this.deliver(command.effect, command.part) : emit(command),
      );
      // What an interrupted turn has shown stays, so nothing of it is fetched anew.
      if (!this.#fold.interruption) this.#effects.recover();
    }
    this.#running = true;
    this.#partsSent = 0;
    const { state, stateVersion: stored } = gate.fold;
    const stateVersion = stored === FIRST_STATE_VERSION ? undefined : stored;
    emit({ type: "run", state: state as Uint8Array[], stateVersion, history: this.#fold.history });
    if (this.#fold.interruption) emit({ type: "interrupt", error: this.#fold.interruption });
  }

  guestSaid(message: TurnMessage): void {
    if (!this.#running) return;
    const { gate, limits } = this.#parts;
    const refusal = oversized(message, gate.fold, limits);
    if (refusal) {
      this.fail(refusal);
    } else if (message.type === "end") {
      this.#finish(message);
    } else if (!this.#fold.interruption || SETTLING.has(message.type)) {
      if (!QUIET.has(message.type)) this.#resume();
      else if (message.type === "fired") this.#stir();
      this.#act(message);
      this.#enforceLimits();
    }
  }

  responded(effect: number, part: ResponsePart): void {
    if (!this.#effects?.respond(effect, part)) return;
    this.deliver(effect, part);
    this.#enforceLimits();
  }

  /** Passes a recorded part on, if a sandbox is running the turn. */
  deliver(effect: number, part: ResponsePart): void {
    this.endIfDue();
    if (!this.#running) return;
    this.#resume();
    this.#partsSent++;
    this.#parts.emit({ type: "deliver", effect, part });
  }

  /** Leaves the sandbox if the turn is only waiting, and for a while yet. It goes on by replay. */
  suspend(now: number): void {
    const { gate, tasks, waits } = this.#parts;
    if (!this.#waiting || this.#waiting.pinned || this.#effects?.inFlight || this.#fold.interruption) return;
    if (waits.answering) return;
    const { until, ranMs = 0 } = this.#waiting;
    if (Math.min(until ?? Number.POSITIVE_INFINITY, waits.nextDeadline) < now + DUE_SOON_MS) return;
    this.handOn();
    tasks.pause(ranMs);
    gate.append({ type: "suspended", until });
  }

  /** Follows the `interrupted` record. */
  interrupt(error: TaskError): void {
    this.#effects?.close();
    if (this.#running) this.#parts.emit({ type: "interrupt", error });
  }

  /**
   * Any turn in a shared sandbox may have killed it, so each is tried again alone and only the guilty one fails.
   * A first crash with no known cause is most likely a kill from outside, and is retried in company.
   */
  sandboxDied({ cause, error }: SandboxDeath): void {
    this.#running = false;
    this.#waiting = undefined;
    if (cause === "crash") this.#crashes++;
    if (this.#alone && (cause !== "crash" || this.#crashes >= MAX_CRASHES_ALONE)) {
      this.fail(error);
      return;
    }
    if (!this.#alone && (cause !== "crash" || this.#crashes > 1)) {
      this.#alone = true;
      this.#crashes = 0;
    }
    this.#findSandbox();
  }

  fail(error: TaskError): void {
    this.#end(true, { error: this.#parts.gate.fold.turn?.interruption ?? error });
  }

  /** Leaves the turn unfinished, to be taken up again by replay. */
  handOn(): void {
    this.over = true;
    this.#leave(true);
  }

  get #fold(): TurnFold {
    return this.#parts.gate.fold.turn as TurnFold;
  }

  #act(message: Exclude<TurnMessage, TurnEnd>): void {
    const { gate, tasks, waits, calls, limits, emit } = this.#parts;
    switch (message.type) {
      case "fetch":
        this.#fetch(message);
        break;
      case "abort":
        this.#effects?.abort(message.effect);
        break;
      case "ask": {
        const { ask } = message;
        const isNew = waits.ask(message);
        if (isNew && (ask.kind === "call" || ask.kind === "send"))
          calls.start(this.task, message, ask, this.#rules?.calls ?? []);
        break;
      }
      case "replayed":
        break;
      case "took":
        if (this.#fold.waits.offers.has(message.effect) && !this.#fold.waits.taken.has(message.effect))
          gate.append(message);
        break;
      case "reply":
        this.#endReceived(message.effect, message.error ? { error: message.error } : { data: message.data });
        break;
      case "waiting":
        if (message.parts !== this.#partsSent || this.#fold.waits.open.size === 0) break;
        this.#waiting = message;
        tasks.pause(message.ranMs ?? 0);
        emit({ type: "pause", lingerMs: LINGER_MS + LINGER_MS_PER_EFFECT * this.#fold.effectCount });
        break;
      case "emitted":
      case "marked":
        gate.append({ ...message, key: this.task.key, json: this.task.json } as typeof message);
        gate.hurry();
        break;
      case "logged":
        gate.append(message);
        gate.hold(() => emit({ type: "log", task: this.task, level: message.level, text: message.text }), false);
        break;
      case "scheduled": {
        const refusal = noRoomForSchedule(message.name, message.data.length, gate.fold, limits);
        if (refusal) this.#interruptWith(refusal);
        else gate.append(message);
        break;
      }
      default:
        gate.append(message);
    }
  }

  #fetch(message: FetchMessage): void {
    const isNewModelCall = !this.#fold.effects.has(message.effect) && isModelCall(message.request.url);
    const refusal = isNewModelCall && overBudget(this.#parts.gate.fold, this.#rules as TurnRules);
    // The turn ends, rather than the call: a runaway agent would catch the error and go on.
    if (refusal) this.#interruptWith(refusal);
    else this.#effects?.fetch(message);
  }

  #interruptWith(error: TaskError): void {
    this.#parts.gate.append({ type: "interrupted", error });
    this.interrupt(error);
  }

  /** The code is running again, and may be in a step. A mere timer does not change the task's status. */
  #stir(): void {
    if (this.#waiting) this.#parts.emit({ type: "resume" });
    this.#waiting = undefined;
  }

  #resume(): void {
    this.#stir();
    this.#parts.tasks.resume();
  }

  #endReceived(effect: number, outcome: Outcome): void {
    const key = this.#fold.waits.offers.get(effect);
    if (key && this.#parts.gate.fold.inbox.has(key)) this.#parts.tasks.end(key, outcome);
  }

  #finish(end: TurnEnd): void {
    const { output, error, hibernate } = end;
    this.wantsHibernation = hibernate === true;
    this.#end(false, error ? { error: this.#fold.interruption ?? error } : { data: output }, end);
  }

  #end(abandoned: boolean, outcome: Outcome, { change, whole, stateVersion }: Partial<TurnEnd> = {}): void {
    const { gate, tasks, calls } = this.#parts;
    this.#leave(abandoned);
    calls.cancelAll(this.task);
    this.#recordEnd = () => {
      for (const effect of gate.fold.turn?.waits.taken ?? []) this.#endReceived(effect, outcome);
      if (change) gate.append({ type: "changed", data: change });
      tasks.end(this.task.key, stateVersion === undefined ? outcome : { ...outcome, stateVersion });
      if (whole) gate.fold.compactState(whole);
    };
    this.endIfDue();
  }

  /**
   * An interrupted turn ends after the tasks that it called, so that "cancelled" means that all its work has stopped.
   * Any turn ends after its files are stored, so that its end is a point at which they agree with its state.
   */
  endIfDue(): void {
    const { gate, calls, files } = this.#parts;
    if (!this.#recordEnd || this.over || (gate.fold.turn?.interruption && calls.anyOpen) || !files.save()) return;
    this.#recordEnd();
    this.#recordEnd = undefined;
    this.over = true;
    gate.snapshotIfDue();
  }

  #leave(abandoned: boolean): void {
    this.#waiting = undefined;
    this.#running = false;
    this.#effects?.close();
    this.#parts.emit({ type: "leave-sandbox", abandoned });
  }

  #findSandbox(): void {
    const { version, ranMs = 0 } = this.#parts.gate.fold.turn ?? {};
    this.#parts.emit({ type: "find-sandbox", task: this.task, version, alone: this.#alone, ranMs });
  }

  #enforceLimits(): void {
    const refusal = overgrown(this.#fold, this.#parts.limits);
    if (refusal) this.fail(refusal);
  }
}
