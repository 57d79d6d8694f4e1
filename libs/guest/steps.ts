import { MAX_NAME_LENGTH, STEP_ROUTE } from "../protocol/guest.ts";
import type { GuestRecord } from "../protocol/records.ts";
import { OutcomeUnknownError } from "../sdk/outcome-unknown.ts";
import type { StepOptions, StepTools } from "../sdk/steps.ts";
import { decodeValue } from "../state/value.ts";
import { ask } from "./ask.ts";
import { currentStrand, within } from "./current.ts";
import { lendTools, type StepSupplies } from "./step-tools.ts";
import { Strand } from "./strand.ts";
import { decodeThrown, encodeThrown, encodeWithin } from "./values.ts";

type Stepped = Extract<GuestRecord, { type: "stepped" }>;
type Body<Result> = (tools: StepTools) => Result | Promise<Result>;

const NO_DATA = new Uint8Array(0);
const CUT_OFF = "its node or sandbox was lost while it ran";
const UNRESOLVED = "an earlier step of that name was cut off, and ctx.resolve has not been called";

/** `ctx.step`. The first run gets its result through the journal's encoding too, so a replay cannot differ from it. */
export class Steps {
  readonly #turn: Strand;
  readonly #supplies: StepSupplies;
  /** Its steps reach the world without the journal. */
  readonly #connects: boolean;
  readonly #occurrences = new Map<string, number>();
  readonly #running = new WeakMap<Strand, StepTools>();
  /** Those of steps with an unknown outcome that the code has not resolved. */
  readonly #closedRoutes = new Set<string>();

  constructor(turn: Strand, supplies: StepSupplies) {
    this.#turn = turn;
    this.#supplies = supplies;
    this.#connects = Boolean(supplies.agent.connect?.length);
  }

  run<Result>(name: string, body: Body<Result>, options?: StepOptions): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (
        typeof name !== "string" ||
        name.length > MAX_NAME_LENGTH ||
        !name.isWellFormed() ||
        typeof body !== "function"
      ) {
        throw new TypeError(`ctx.step takes a name of up to ${MAX_NAME_LENGTH} characters and a function`);
      }
      // A step inside a step is part of the outer one's body.
      const outer = this.#running.get(currentStrand() ?? this.#turn);
      if (outer) return resolve(body(outer));
      const { timeline, exchanges } = this.#turn;
      timeline.countEffect();
      const occurrence = (this.#occurrences.get(name) ?? 0) + 1;
      this.#occurrences.set(name, occurrence);
      const step = `${name}#${occurrence}`;
      const route = STEP_ROUTE + name;
      const settle = ({ threw, data }: Stepped): void => {
        const thrown = threw && decodeThrown(data);
        if (thrown instanceof OutcomeUnknownError && thrown.route === route) this.#closedRoutes.add(route);
        if (threw) reject(thrown);
        else resolve(decodeValue(data) as Result);
      };

      if (timeline.replay.hasStep(step)) return timeline.expect({ type: "stepped", step, data: NO_DATA }, settle);
      const refused = this.#closedRoutes.has(route);
      const strand = new Strand(timeline, exchanges, step);
      const attempt = async (): Promise<unknown> => {
        if (refused) throw new OutcomeUnknownError(route, UNRESOLVED);
        if (this.#connects && (await this.#declareIntent(strand)) === "again" && options?.idempotent !== true) {
          throw new OutcomeUnknownError(route, CUT_OFF);
        }
        return this.#runBody(strand, body);
      };
      const start = async (): Promise<void> => {
        timeline.runningSteps++;
        const outcome = await within(strand, () => this.#outcomeOf(step, name, attempt));
        const record = { ...outcome, data: await this.#supplies.link.mask(outcome.data) };
        timeline.later(() => {
          timeline.runningSteps--;
          timeline.record(record);
          settle(record);
        });
      };
      // Like a write, it keeps its turn from ending.
      timeline.whenLive(() => void (this.#connects ? exchanges.protect(start()) : start()), `asks for step ${step}`);
    });
  }

  reopen(route: string): void {
    this.#closedRoutes.delete(route);
  }

  /** Resolves once the journal has it that the step begins, with whether an earlier run got as far. */
  async #declareIntent(strand: Strand): Promise<"first" | "again"> {
    const firstNew = strand.timeline.replay.nextEffect;
    const { effect } = await ask(strand, { kind: "sync" });
    return effect < firstNew ? "again" : "first";
  }

  async #runBody(strand: Strand, body: Body<unknown>): Promise<unknown> {
    if (strand.timeline.closed) throw new Error("the turn has ended");
    const { tools, end } = lendTools(strand, this.#supplies);
    this.#running.set(strand, tools);
    try {
      return await body(tools);
    } finally {
      end();
    }
  }

  async #outcomeOf(step: string, name: string, body: () => unknown): Promise<Stepped> {
    const { limits } = this.#turn.timeline;
    try {
      return { type: "stepped", step, data: encodeWithin(await body(), `the result of step ${name}`, limits) };
    } catch (thrown) {
      try {
        return { type: "stepped", step, threw: true, data: encodeThrown(thrown, limits) };
      } catch (unstorable) {
        return { type: "stepped", step, threw: true, data: encodeThrown(unstorable, limits) };
      }
    }
  }
}
