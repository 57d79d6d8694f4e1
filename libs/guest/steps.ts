import { MAX_NAME_LENGTH } from "../protocol/guest.ts";
import type { GuestRecord } from "../protocol/records.ts";
import { decodeValue } from "../state/value.ts";
import { currentStrand, within } from "./current.ts";
import { Strand } from "./strand.ts";
import { decodeThrown, encodeThrown, encodeWithin } from "./values.ts";

type Stepped = Extract<GuestRecord, { type: "stepped" }>;
const NO_DATA = new Uint8Array(0);

/** `ctx.step`. The first run gets its result through the journal's encoding too, so a replay cannot differ from it. */
export class Steps {
  readonly #turn: Strand;
  readonly #occurrences = new Map<string, number>();

  constructor(turn: Strand) {
    this.#turn = turn;
  }

  run<Result>(name: string, body: () => Result | Promise<Result>): Promise<Result> {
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
      if (currentStrand()?.inStep) return resolve(body());
      const { timeline, exchanges } = this.#turn;
      timeline.countEffect();
      const occurrence = (this.#occurrences.get(name) ?? 0) + 1;
      this.#occurrences.set(name, occurrence);
      const step = `${name}#${occurrence}`;
      const settle = ({ threw, data }: Stepped): void =>
        threw ? reject(decodeThrown(data)) : resolve(decodeValue(data) as Result);

      if (timeline.replay.hasStep(step)) return timeline.expect({ type: "stepped", step, data: NO_DATA }, settle);
      const start = async (): Promise<void> => {
        timeline.runningSteps++;
        const record = await within(new Strand(timeline, exchanges, step), () => this.#outcomeOf(step, name, body));
        timeline.later(() => {
          timeline.runningSteps--;
          timeline.record(record);
          settle(record);
        });
      };
      timeline.whenLive(() => void start(), `asks for step ${step}`);
    });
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
