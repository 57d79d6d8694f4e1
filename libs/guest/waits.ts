import type { Duration } from "../protocol/duration.ts";
import { type Ask, type ResponsePart, TIMED_OUT } from "../protocol/records.ts";
import type { ReceivedTask, Signal, WaitOptions } from "../sdk/context.ts";
import { decodeValue } from "../state/value.ts";
import { ask, checkLabel, timeOf } from "./ask.ts";
import { taskErrorOf } from "./errors.ts";
import type { Strand } from "./strand.ts";
import { encodeWithin } from "./values.ts";

/** `ctx.sleep`, `ctx.waitFor` and `ctx.receive`. */
export class Waits {
  readonly #turn: Strand;
  readonly #readInput: (bytes: Uint8Array) => Promise<unknown>;
  #receiving: Promise<ReceivedTask> | undefined;

  constructor(turn: Strand, readInput: (bytes: Uint8Array) => Promise<unknown>) {
    this.#turn = turn;
    this.#readInput = readInput;
  }

  async sleep(when: Duration | Date): Promise<void> {
    await this.#wait({ kind: "sleep", until: timeOf(this.#turn, when) }, "the end of a sleep");
  }

  async waitFor(name: string, options: WaitOptions = {}): Promise<Signal> {
    checkLabel("a signal's name", name);
    const { data, from } = await this.#wait(
      { kind: "signal", name, until: this.#until(options) },
      `the signal ${JSON.stringify(name)}`,
    );
    return { data: decodeValue(data as Uint8Array), sender: from as string };
  }

  /** A `receive` that lost a race is still pending, and is used again: a second would be passed over by the next task. */
  receive(options: WaitOptions = {}): Promise<ReceivedTask> {
    if (options.timeout !== undefined) return this.#receive(options);
    this.#receiving ??= this.#receive(options).finally(() => {
      this.#receiving = undefined;
    });
    return this.#receiving;
  }

  async #receive(options: WaitOptions): Promise<ReceivedTask> {
    const { timeline } = this.#turn;
    const until = this.#until(options);
    for (;;) {
      const { effect, data, from } = await this.#wait({ kind: "receive", until }, "a task");
      const end = (outcome: object): void =>
        timeline.whenLive(() => timeline.report({ type: "reply", effect, ...outcome }));
      let input: unknown;
      try {
        input = await this.#readInput(data as Uint8Array);
      } catch (error) {
        end({ error: { ...taskErrorOf(error), stack: undefined } });
        continue;
      }
      let taken = false;
      let replied = false;
      return {
        id: from as string,
        get input(): unknown {
          if (!taken) timeline.whenLive(() => timeline.report({ type: "took", effect }));
          taken = true;
          return input;
        },
        reply(output: unknown): void {
          if (replied) throw new Error("this task has had its reply");
          end({ data: encodeWithin(output, "the reply", timeline.limits) });
          replied = true;
        },
      };
    }
  }

  #until({ timeout }: WaitOptions): number | undefined {
    return timeout === undefined ? undefined : timeOf(this.#turn, timeout);
  }

  async #wait(what: Ask, description: string): Promise<ResponsePart & { effect: number }> {
    const part = await ask(this.#turn, what);
    if (!part.error) return part;
    const timedOut = part.error.code === TIMED_OUT;
    const error = new Error(timedOut ? `timed out waiting for ${description}` : part.error.message);
    throw Object.assign(error, { name: timedOut ? "TimeoutError" : "AbortError" });
  }
}
