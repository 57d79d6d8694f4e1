import { EVENT_TYPE, type RunTurn } from "../protocol/guest.ts";
import type { Context } from "../sdk/agent.ts";
import { OutcomeUnknownError } from "../sdk/outcome-unknown.ts";
import { currentStrand, within } from "./current.ts";
import { causesOf } from "./errors.ts";
import { log } from "./log.ts";
import type { TurnState } from "./memory.ts";
import { Steps } from "./steps.ts";
import type { Strand } from "./strand.ts";
import { encodeWithin } from "./values.ts";

/** `ctx`. Its functions are bound, so they can be taken off it. */
export class TurnContext implements Context<unknown> {
  readonly sessionId: string;
  readonly taskId: string;
  readonly log = log;
  readonly #turn: Strand;
  readonly #state: TurnState;
  readonly #onHibernate: () => void;
  #steps: Steps | undefined;
  #signal: AbortSignal | undefined;

  constructor({ sessionId, taskId }: RunTurn, turn: Strand, state: TurnState, onHibernate: () => void) {
    this.sessionId = sessionId;
    this.taskId = taskId;
    this.#turn = turn;
    this.#state = state;
    this.#onHibernate = onHibernate;
  }

  get state(): unknown {
    this.#refuseInStep("ctx.state");
    return this.#state.value;
  }

  set state(value: unknown) {
    this.#refuseInStep("ctx.state");
    this.#state.value = value;
  }

  get signal(): AbortSignal {
    if (!this.#signal) {
      const controller = new AbortController();
      const abort = (): void => within(this.#turn, () => controller.abort(new Error("the turn has ended")));
      if (this.#turn.timeline.closed) abort();
      else this.#turn.timeline.onClose(abort);
      this.#signal = controller.signal;
    }
    return this.#signal;
  }

  readonly step = <Result>(name: string, body: () => Result | Promise<Result>): Promise<Result> => {
    this.#steps ??= new Steps(this.#turn);
    return this.#steps.run(name, body);
  };

  readonly emit = (type: string, data: unknown = null): void => {
    if (typeof type !== "string" || !EVENT_TYPE.test(type)) {
      throw new TypeError(
        "an event's type is 1 to 128 characters without spaces, and does not start with task., session. or output.",
      );
    }
    const strand = this.#strand;
    const encoded = encodeWithin(data, "the event's data", strand.timeline.limits);
    strand.timeline.output({ type: "emitted", scope: strand.scope, name: type, data: encoded }, strand);
  };

  readonly resolve = (error: unknown): void => {
    const unknown = causesOf(error).find((cause) => cause instanceof OutcomeUnknownError);
    if (!unknown) throw new TypeError("ctx.resolve takes an OutcomeUnknownError, or an error caused by one");
    const strand = this.#strand;
    strand.timeline.output({ type: "resolved", scope: strand.scope, route: unknown.route }, strand);
  };

  readonly hibernate = (): void => {
    this.#refuseInStep("ctx.hibernate");
    this.#onHibernate();
  };

  get #strand(): Strand {
    const strand = currentStrand();
    return strand?.timeline === this.#turn.timeline ? strand : this.#turn;
  }

  #refuseInStep(what: string): void {
    if (this.#strand.inStep)
      throw new Error(`${what} cannot be used inside a step, because a replay skips the step's body`);
  }
}
