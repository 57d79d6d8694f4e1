import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { TaskError } from "../protocol/api.ts";
import type { RunTurn, TurnEnd, TurnMessage } from "../protocol/guest.ts";
import type { Limits } from "../protocol/limits.ts";
import type { ResponsePart } from "../protocol/records.ts";
import { describeIssues } from "../protocol/schema-issues.ts";
import { checkValue, decodeValue } from "../state/value.ts";
import type { Bundle } from "./bundle.ts";
import { TurnContext } from "./context.ts";
import { within } from "./current.ts";
import { InputError, taskErrorOf } from "./errors.ts";
import { Exchanges } from "./exchanges.ts";
import { type Memory, TurnState } from "./memory.ts";
import { Strand } from "./strand.ts";
import { Timeline } from "./timeline.ts";
import { encodeWithin } from "./values.ts";

type Outcome = Pick<TurnEnd, "output" | "error">;

/** One run of the agent's code for one task. */
export class Turn {
  readonly #send: (message: TurnMessage) => void;
  readonly #strand: Strand;
  readonly #state: TurnState;
  #hibernate: true | undefined;

  constructor(run: RunTurn, bundle: Bundle, memory: Memory, limits: Limits, send: (message: TurnMessage) => void) {
    this.#send = send;
    this.#state = new TurnState(memory, limits);
    const timeline = new Timeline({ history: run.history, limits, send, fail: (error) => this.fail(error) });
    const exchanges = new Exchanges(timeline);
    exchanges.beforeRequest = () => this.#requireStorableState();
    this.#strand = new Strand(timeline, exchanges, "");
    // Later, so that its owner has it on record before it can end.
    queueMicrotask(() => void within(this.#strand, () => this.#run(run, bundle)));
  }

  receive(effect: number, part: ResponsePart): void {
    this.#strand.exchanges.receive(effect, part);
  }

  fail(error: TaskError): void {
    this.#end({ error });
  }

  stop(): void {
    this.#strand.timeline.close();
  }

  async #run(run: RunTurn, bundle: Bundle): Promise<void> {
    const { timeline, exchanges } = this.#strand;
    let outcome: Outcome;
    try {
      const agent = bundle.evaluate();
      this.#state.initialise(() => (agent.state ? agent.state() : {}));
      const sent = decodeInput(run.input);
      // Nothing else has looked inside an input that was uploaded as a blob.
      checkValue(sent, "input", timeline.limits.nesting);
      const input = agent.input ? await checkInput(agent.input, sent) : sent;
      const context = new TurnContext(run, this.#strand, this.#state, () => {
        this.#hibernate = true;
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
    try {
      this.#state.check();
    } catch (error) {
      this.fail(taskErrorOf(error));
    }
  }

  #end(outcome: Outcome): void {
    const { timeline } = this.#strand;
    if (timeline.closed) return;
    // A replay that was cut short has made only some of the turn's changes, or other ones.
    const keepsChanges = timeline.live && outcome.error?.code !== "diverged";
    timeline.close();
    let end: TurnEnd = { type: "end", ...outcome, hibernate: this.#hibernate };
    try {
      if (keepsChanges) Object.assign(end, this.#state.commit());
    } catch (error) {
      end = { type: "end", error: taskErrorOf(error) };
    }
    this.#send(end);
  }
}

function decodeInput(bytes: Uint8Array): unknown {
  try {
    return decodeValue(bytes);
  } catch (cause) {
    throw new InputError("the uploaded input is not JSON", { cause });
  }
}

async function checkInput(schema: StandardSchemaV1, input: unknown): Promise<unknown> {
  const result = await schema["~standard"].validate(input);
  if (!result.issues) return result.value;
  throw new InputError(describeIssues(result, "input"));
}
