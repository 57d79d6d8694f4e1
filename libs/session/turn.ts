import type { TaskError } from "../protocol/api.ts";
import type { TurnEnd, TurnMessage } from "../protocol/guest.ts";
import { type Limits, overLimit } from "../protocol/limits.ts";
import { type Accepted, dataOf, type ResponsePart } from "../protocol/records.ts";
import { Effects } from "./effects.ts";
import type { Gate } from "./gate.ts";
import type { Emit, Event, SandboxDeath } from "./messages.ts";
import type { Tasks } from "./tasks.ts";
import type { TurnFold } from "./turn-fold.ts";

/** A sandbox can be killed from outside, so one crash proves nothing about the turn that was alone in it. */
const MAX_CRASHES_ALONE = 3;
/** Differences are compacted well before they reach this multiple of the state's limit. */
const STATE_PARTS_FACTOR = 3;

/** One task's run on this node, through as many sandboxes as it takes. */
export class Turn {
  ended = false;
  wantsHibernation = false;
  readonly #task: Accepted;
  readonly #gate: Gate;
  readonly #tasks: Tasks;
  readonly #limits: Limits;
  readonly #emit: Emit;
  #effects: Effects | undefined;
  #running = false;
  #alone = false;
  #crashes = 0;

  constructor(task: Accepted, gate: Gate, tasks: Tasks, limits: Limits, emit: Emit) {
    this.#task = task;
    this.#gate = gate;
    this.#tasks = tasks;
    this.#limits = limits;
    this.#emit = emit;
    this.#findSandbox();
  }

  /** Its code has run on this node. */
  get begun(): boolean {
    return this.#effects !== undefined;
  }

  sandboxReady({ version, isIdempotent }: Extract<Event, { type: "sandbox-ready" }>): void {
    const { fold } = this.#gate;
    if (!fold.turn) this.#tasks.start(this.#task.key, version);
    if (!this.#effects) {
      this.#effects = new Effects(this.#task.key, this.#gate, isIdempotent, this.#emit);
      this.#effects.recover();
    }
    this.#running = true;
    this.#emit({ type: "run", state: fold.state as Uint8Array[], history: (fold.turn as TurnFold).history });
  }

  guestSaid(message: TurnMessage): void {
    if (!this.#running) return;
    const refusal = this.#oversized(message);
    if (refusal) {
      this.fail(refusal);
      return;
    }
    const effects = this.#effects as Effects;
    switch (message.type) {
      case "end":
        this.#finish(message);
        return;
      case "fetch":
        effects.fetch(message);
        break;
      case "abort":
        effects.abort(message.effect);
        break;
      case "emitted":
        this.#gate.append({ ...message, key: this.#task.key, json: this.#task.json });
        this.#gate.hurry();
        break;
      case "logged":
        this.#gate.append(message);
        this.#gate.hold(
          () => this.#emit({ type: "log", task: this.#task, level: message.level, text: message.text }),
          false,
        );
        break;
      default:
        this.#gate.append(message);
    }
    this.#enforceLimits();
  }

  responded(effect: number, part: ResponsePart): void {
    if (!this.#effects?.respond(effect, part)) return;
    if (this.#running) this.#emit({ type: "deliver", effect, part });
    this.#enforceLimits();
  }

  /**
   * Any turn in a shared sandbox may have killed it, so each is tried again alone and only the guilty one fails.
   * A first crash with no known cause is most likely a kill from outside, and is retried in company.
   */
  sandboxDied({ cause, error }: SandboxDeath): void {
    this.#running = false;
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
    this.#leave(true);
    this.#tasks.end(this.#task.key, { error });
    this.#gate.snapshotIfDue();
  }

  /** Leaves the turn unfinished, for another node to recover. */
  handOn(): void {
    this.#leave(true);
  }

  #finish({ output, error, change, whole, hibernate }: TurnEnd): void {
    this.#leave(false);
    this.wantsHibernation = hibernate === true;
    if (change) this.#gate.append({ type: "changed", data: change });
    this.#tasks.end(this.#task.key, error ? { error } : { data: output });
    if (whole) this.#gate.fold.compactState(whole);
    this.#gate.snapshotIfDue();
  }

  #leave(abandoned: boolean): void {
    this.ended = true;
    this.#running = false;
    this.#effects?.close();
    this.#emit({ type: "leave-sandbox", abandoned });
  }

  #findSandbox(): void {
    this.#emit({ type: "find-sandbox", task: this.#task, version: this.#gate.fold.turn?.version, alone: this.#alone });
  }

  // The sandbox checks these limits too, with better messages; it is not trusted to.
  #oversized(message: TurnMessage): TaskError | undefined {
    const { valueBytes, stateBytes } = this.#limits;
    if (message.type === "abort") return undefined;
    const value =
      message.type === "fetch" ? message.request.body : message.type === "end" ? message.output : dataOf(message);
    if (value && value.length > valueBytes) return this.#limitError("a value", "valueBytes");
    if (message.type !== "end") return undefined;
    const parts = message.whole?.length ?? this.#gate.fold.stateBytes + (message.change?.length ?? 0);
    return parts > stateBytes * STATE_PARTS_FACTOR ? this.#limitError("the state", "stateBytes") : undefined;
  }

  #enforceLimits(): void {
    const { effectCount, bytes } = this.#gate.fold.turn as TurnFold;
    if (effectCount > this.#limits.turnEffects) this.fail(this.#limitError("the number of effects", "turnEffects"));
    else if (bytes > this.#limits.turnBytes) this.fail(this.#limitError("the turn's journal", "turnBytes"));
  }

  #limitError(what: string, name: keyof Limits): TaskError {
    return { code: "limit_exceeded", name: "LimitError", message: overLimit(what, name, this.#limits[name]) };
  }
}
