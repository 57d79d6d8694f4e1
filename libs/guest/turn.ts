import type { TaskError } from "../protocol/api.ts";
import type { RunTurn, Telemetry, TurnEnd, TurnMessage } from "../protocol/guest.ts";
import type { Limits } from "../protocol/limits.ts";
import type { ResponsePart } from "../protocol/records.ts";
import type { Bundle } from "./bundle.ts";
import { type Requests, TurnContext } from "./context.ts";
import { within } from "./current.ts";
import { taskErrorOf } from "./errors.ts";
import { Exchanges } from "./exchanges.ts";
import { inputOf } from "./input.ts";
import { type Memory, TurnState } from "./memory.ts";
import type { NodeLink } from "./node-link.ts";
import { real } from "./real.ts";
import type { Resources } from "./resources.ts";
import { Strand } from "./strand.ts";
import { declareTelemetry } from "./telemetry.ts";
import { Timeline } from "./timeline.ts";
import { encodeWithin } from "./values.ts";

const SLOW_CHECK_MS = 2;

type Outcome = Pick<TurnEnd, "output" | "error">;

/** What the turns in a sandbox share. */
export interface Shared {
  bundle: Bundle;
  limits: Limits;
  link: NodeLink;
  resources: Resources;
}

/** One run of the agent's code for one task. */
export class Turn {
  readonly #send: (message: TurnMessage) => void;
  readonly #strand: Strand;
  readonly #state: TurnState;
  #stopped = false;
  #stateChecked = false;
  readonly #requests: Requests = {};

  constructor(run: RunTurn, shared: Shared, memory: Memory, send: (message: TurnMessage | Telemetry) => void) {
    const { limits } = shared;
    this.#send = send;
    this.#state = new TurnState(memory, limits);
    const timeline = new Timeline({ history: run.history, limits, send, fail: (error) => this.#end({ error }) });
    const exchanges = new Exchanges(timeline);
    exchanges.beforeRequest = () => this.#requireStorableState();
    this.#strand = new Strand(timeline, exchanges, "");
    // Later, so that its owner has it on record before it can end.
    queueMicrotask(() => void within(this.#strand, () => this.#run(run, shared)));
  }

  receive(effect: number, part: ResponsePart): void {
    this.#strand.exchanges.receive(effect, part);
  }

  /** Ends the turn from outside. Its code gets one task of the event loop in which to tidy its state. */
  interrupt(error: TaskError): void {
    const { timeline, exchanges } = this.#strand;
    timeline.interrupt(() => {
      if (timeline.closed) return;
      within(this.#strand, () => {
        timeline.close();
        exchanges.breakOff();
      });
      real.setImmediate(() => this.#report({ error }, true));
    });
  }

  stop(): void {
    this.#stopped = true;
    this.#strand.timeline.close();
  }

  async #run(run: RunTurn, { bundle, link, resources }: Shared): Promise<void> {
    const { timeline, exchanges } = this.#strand;
    let outcome: Outcome;
    if (timeline.closed) return;
    try {
      const agent = bundle.evaluate();
      declareTelemetry(timeline, agent.telemetry);
      const migration = this.#state.initialise(agent);
      if (migration) await migration;
      const readInput = (bytes: Uint8Array): Promise<unknown> => inputOf(bytes, agent.input, timeline.limits);
      const input = await readInput(run.input);
      const context = new TurnContext(run, {
        turn: this.#strand,
        state: this.#state,
        requests: this.#requests,
        supplies: { agent, link, resources, turn: run.turn },
        readInput,
      });
      outcome = { output: encodeWithin(await agent.onTask(context, input), "output", timeline.limits) };
    } catch (thrown) {
      outcome = { error: taskErrorOf(thrown) };
    }
    const surprise = outcome.error ? `throws "${outcome.error.message}"` : "returns";
    timeline.whenLive(() => exchanges.whenSettled(() => this.#end(outcome)), surprise);
  }

  /** An effect must not happen in a turn whose memory of it is bound to be lost. */
  #requireStorableState(): void {
    if (this.#stateChecked) return;
    const startedAt = real.now();
    try {
      this.#state.check();
    } catch (error) {
      this.#end({ error: taskErrorOf(error) });
    }
    // A large state is walked once for a whole burst of requests, which could otherwise block the sandbox.
    if (real.now() - startedAt < SLOW_CHECK_MS) return;
    this.#stateChecked = true;
    real.setImmediate(() => {
      this.#stateChecked = false;
    });
  }

  #end(outcome: Outcome): void {
    const { timeline } = this.#strand;
    if (timeline.closed) return;
    // A replay that was cut short has made only some of the turn's changes, or other ones.
    const keepsChanges = timeline.live && outcome.error?.code !== "diverged";
    timeline.close();
    this.#report(outcome, keepsChanges);
  }

  #report(outcome: Outcome, keepsChanges: boolean): void {
    if (this.#stopped) return;
    const { hibernate } = this.#requests;
    let end: TurnEnd = { type: "end", ...outcome, hibernate };
    try {
      if (keepsChanges) Object.assign(end, this.#state.commit());
    } catch (error) {
      end = { type: "end", error: taskErrorOf(error) };
    }
    this.#send(end);
  }
}
