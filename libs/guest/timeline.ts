import { randomBytes } from "node:crypto";
import type { TaskError } from "../protocol/api.ts";
import { MAX_CLOCK_LENGTH, type Telemetry, type TurnMessage } from "../protocol/guest.ts";
import { type Limits, overLimit } from "../protocol/limits.ts";
import type { GuestRecord, Scope, TurnRecord } from "../protocol/records.ts";
import { type Delivery, type Output, type Recorded, Replay } from "../session/replay.ts";
import { SEED_BYTES } from "./dice.ts";
import { LimitError } from "./errors.ts";
import { real } from "./real.ts";
import { Tape } from "./tape.ts";

/** How long a replay waits for its code to catch up with work that is not recorded, such as hashing in a thread. */
const STALL_MS = 10_000;
/** The wait once the code has already asked for something else. */
const STALL_AFTER_SURPRISE_MS = 1000;
/** Unsent records are only kept to save a commit when the turn ends without another effect. */
const MAX_UNSENT = 1024;

export interface TimelineOptions {
  history: TurnRecord[];
  limits: Limits;
  send(message: TurnMessage | Telemetry): void;
  fail(error: TaskError): void;
}

/** Where in the order of things a request belongs: its scope and that scope's clock. */
export interface Origin {
  scope: Scope;
  tape: Tape;
}

/** Names an effect in the words of the code that made it. */
export function describeEffect(
  effect: Pick<Recorded & { type: "requested" }, "method" | "url"> | Pick<Recorded & { type: "asked" }, "ask">,
): string {
  if (!("ask" in effect)) return `${effect.method} ${effect.url}`;
  const { ask } = effect;
  if (ask.kind === "signal") return `ctx.waitFor(${JSON.stringify(ask.name)})`;
  return `ctx.${ask.kind}(${"agent" in ask ? JSON.stringify(ask.agent) : ""})`;
}

const nameOf = (delivery: Delivery): string =>
  delivery.type === "seen"
    ? `the response to request ${delivery.effect}`
    : delivery.type === "fired"
      ? `timer ${delivery.timer}`
      : `step ${delivery.step}`;

/**
 * The order in which a turn's code meets the outside world. Each delivery runs in an event-loop task of its own, so
 * the code settles in between. Live, their order is recorded; in a replay it is forced, and anything new is held
 * back until the past has been played, so that a replay that has diverged fails before it does anything.
 */
export class Timeline {
  readonly replay: Replay;
  readonly limits: Limits;
  readonly fail: (error: TaskError) => void;
  live: boolean;
  closed = false;
  timerCount = 0;
  /** When each plain timer that is set falls due. */
  readonly timers = new Map<object, number>();
  runningSteps = 0;
  /** Called when the code may have run out of things to do. Set only while it has a durable wait. */
  onQuiet: (() => void) | undefined;
  readonly #send: (message: TurnMessage | Telemetry) => void;
  readonly #tape: Tape;
  #effectCount = 0;
  #unsent: GuestRecord[] = [];
  #receivers: Map<string, (delivery: Delivery) => void> | undefined;
  #heldBack: { action: () => void; surprise?: string; due?: number }[] = [];
  #playing = false;
  #tasksToCome = 0;
  #listening = false;
  #interrupt: (() => void) | undefined;
  #stall: NodeJS.Timeout | undefined;
  readonly #closers = new Set<() => void>();

  constructor({ history, limits, send, fail }: TimelineOptions) {
    this.replay = new Replay(history);
    this.limits = limits;
    this.fail = fail;
    this.#send = send;
    this.#tape = new Tape(this.replay.clockOf(""));
    this.live = !this.replay.nextDelivery && !this.replay.awaitedRequest;
    if (this.live && history.length > 0) send({ type: "replayed" });
    this.nudge();
  }

  get seed(): Uint8Array {
    if (!this.replay.seed) {
      this.replay.seed = randomBytes(SEED_BYTES);
      this.#unsent.push({ type: "seeded", seed: this.replay.seed });
    }
    return this.replay.seed;
  }

  tapeFor(scope: Scope): Tape {
    return scope === "" ? this.#tape : new Tape(this.replay.clockOf(scope));
  }

  countEffect(): void {
    if (++this.#effectCount <= this.limits.turnEffects) return;
    throw new LimitError(overLimit("the number of effects", "turnEffects", this.limits.turnEffects));
  }

  /** Runs `action` now, or when the replay is over. `surprise` names an action that the journal does not have. Held-back actions run in the order of `due`, and those without one first. */
  whenLive(action: () => void, surprise?: string, due?: number): void {
    if (this.closed) return;
    if (this.live) {
      action();
      return;
    }
    this.#heldBack.push({ action, surprise, due });
    if (surprise) this.nudge();
  }

  /** Runs `action` once the replay has rebuilt the turn's changes, and before the code does anything new. */
  interrupt(action: () => void): void {
    if (this.live) action();
    else this.#interrupt = action;
  }

  /** Has `onQuiet` called once everything that is under way has settled. */
  listenForQuiet(): void {
    if (!this.onQuiet || this.#listening) return;
    this.#listening = true;
    real.setImmediate(() => {
      this.#listening = false;
      if (!this.closed && this.live && this.#tasksToCome === 0 && this.runningSteps === 0) this.onQuiet?.();
    });
  }

  /** Has `start` set a real timer: now, or when the replay is over and for what is then left until `due`. */
  startTimer(delay: number, due: number, start: (left: number) => void): void {
    if (this.live) start(delay);
    else this.#heldBack.push({ due, action: () => start(Math.min(delay, Math.max(0, due - real.now()))) });
  }

  /** Sends a message to the node, after every record that is needed to get to it again. */
  report(message: TurnMessage | Telemetry, origin?: Origin): void {
    if (this.closed) return;
    this.#noteClock("", this.#tape);
    if (origin?.scope) this.#noteClock(origin.scope, origin.tape);
    for (const record of this.#unsent.splice(0)) this.#send(record);
    this.#send(message);
  }

  /** Reports an event, a log line or the like, unless an earlier run already has. */
  output(record: Output, origin: Origin): void {
    if (!this.replay.claimOutput(record)) this.whenLive(() => this.report(record, origin));
  }

  /** Records a live delivery. Call it at the start of an event-loop task, and deliver straight after. */
  record(delivery: Delivery, atOnce = delivery.type === "stepped"): void {
    this.listenForQuiet();
    // The node may take the turn to be waiting, and must hear that it is not.
    if (atOnce || this.onQuiet || this.#unsent.length >= MAX_UNSENT) {
      this.report(delivery);
      return;
    }
    this.#noteClock("", this.#tape);
    this.#unsent.push(delivery);
  }

  /** Says who gets this delivery, should the replay come to it. */
  expect<Kind extends Delivery>(delivery: Kind, receiver: (delivery: Kind) => void): void {
    if (this.live) return;
    this.#receivers ??= new Map();
    this.#receivers.set(nameOf(delivery), receiver as (delivery: Delivery) => void);
    this.nudge();
  }

  /** Runs `task` in an event-loop task of its own, unless the turn is over by then. */
  later(task: () => void): void {
    this.#tasksToCome++;
    real.setImmediate(() => {
      this.#tasksToCome--;
      if (!this.closed) task();
      this.listenForQuiet();
    });
  }

  /** The code has done something that the replay may be waiting for. */
  nudge(): void {
    if (this.live || this.#playing) return;
    this.#playing = true;
    this.later(() => {
      this.#playing = false;
      this.#play();
    });
  }

  /**
   * Runs a step's new write unless the step has left out a recorded one. A step's responses are not replayed in
   * order, so one of its branches may be ahead of another, which gets a moment to catch up.
   */
  whenCaughtUp(step: Scope, action: () => void, surprise: string): void {
    if (!this.replay.unclaimedUnsafeIn(step)) {
      action();
      return;
    }
    const decide = (): void => {
      const skipped = this.replay.unclaimedUnsafeIn(step);
      if (skipped) this.#diverge(describeEffect(skipped), surprise);
      else action();
    };
    real.setTimeout(() => this.later(decide), STALL_AFTER_SURPRISE_MS);
  }

  /** Gives a function that takes `closer` back. */
  onClose(closer: () => void): () => void {
    this.#closers.add(closer);
    return () => this.#closers.delete(closer);
  }

  close(): void {
    this.closed = true;
    real.clearTimeout(this.#stall);
    for (const closer of this.#closers) closer();
  }

  #play(): void {
    real.clearTimeout(this.#stall);
    const { awaitedRequest, nextDelivery } = this.replay;
    if (awaitedRequest) {
      this.#waitFor(describeEffect(awaitedRequest));
    } else if (!nextDelivery) {
      this.#goLive();
    } else {
      const receiver = this.#receivers?.get(nameOf(nextDelivery));
      if (!receiver) {
        this.#waitFor(nameOf(nextDelivery));
        return;
      }
      this.replay.advance();
      this.#tape.play(this.replay.clockOf(""));
      this.nudge();
      receiver(nextDelivery);
    }
  }

  #waitFor(expected: string): void {
    const surprise = this.#heldBack.find((held) => held.surprise)?.surprise;
    this.#stall = real.setTimeout(
      () => this.#diverge(expected, surprise ?? "does not get to it"),
      surprise ? STALL_AFTER_SURPRISE_MS : STALL_MS,
    );
  }

  #diverge(expected: string, actual: string): void {
    const message = `the replay has diverged: the journal has ${expected}, but the code ${actual}`;
    this.fail({ code: "diverged", name: "DivergenceError", message });
  }

  #goLive(): void {
    this.live = true;
    this.#receivers = undefined;
    this.#send({ type: "replayed" });
    this.#interrupt?.();
    // Timers that are overdue fire in the order in which they are set.
    const actions = this.#heldBack.splice(0).sort((a, b) => (a.due ?? 0) - (b.due ?? 0));
    for (const { action } of actions) if (!this.closed) action();
  }

  #noteClock(scope: Scope, tape: Tape): void {
    const clock = tape.takeFresh() ?? [];
    for (let from = 0; from < clock.length; from += MAX_CLOCK_LENGTH) {
      this.#unsent.push({ type: "read", scope, clock: clock.slice(from, from + MAX_CLOCK_LENGTH) });
    }
  }
}
