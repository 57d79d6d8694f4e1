import assert from "node:assert/strict";
import { routeOf, type TurnMessage } from "../../../libs/protocol/guest.ts";
import { OUTCOME_UNKNOWN, type ResponsePart } from "../../../libs/protocol/records.ts";
import { digestOf } from "../../../libs/protocol/task-key.ts";
import { Random } from "../random.ts";

const PROMPT = "a prompt long enough to be stored as a difference. ".repeat(11);
const REQUESTS = [
  { method: "GET", path: "read" },
  { method: "POST", path: "idempotent/stream" },
  { method: "POST", path: "idempotent/stream" },
  { method: "POST", path: "keyed", headers: [["Idempotency-Key", "own"]] },
  { method: "POST", path: "unsafe" },
  { method: "POST", path: "unsafe" },
  { method: "POST", path: "unsafe/stream" },
];

export const isIdempotent = (_: string, url: string): boolean => url.includes("/idempotent");
export const isUnsafe = (url: string): boolean => url.includes("/unsafe");
export const textOf = (...parts: Uint8Array[]): string => Buffer.concat(parts).toString();

/** A task's input is a number, from which its code decides all that it does. */
const numberIn = (input: Uint8Array): number => Number.parseInt(textOf(input.subarray(0, 12)), 10);
export const isGreedy = (input: Uint8Array): boolean => numberIn(input) % 25 === 0;

/** An agent's code: deterministic, and all that it says depends on all that it has been given, in that order. */
export class Code {
  /** What it has said and nobody has taken yet. */
  readonly said: TurnMessage[] = [];
  /** The requests whose responses it is reading. */
  readonly open = new Map<number, { message; parts: string[]; isRetry: boolean }>();
  /** The step that it is waiting for. */
  step: string | undefined;
  outOfMemory = false;
  readonly #input: Uint8Array;
  readonly #state: string;
  readonly #plan: Random;
  readonly #resolves: boolean;
  #actionsLeft: number;
  #memory: string;
  #effects = 0;

  constructor(input: Uint8Array, state: string) {
    this.#input = input;
    this.#state = state;
    this.#plan = new Random(numberIn(input));
    this.#resolves = this.#plan.percent(50);
    this.#actionsLeft = this.#plan.below(6);
    this.#memory = digestOf(state);
    this.#goOn();
  }

  stepped(data: Uint8Array): void {
    this.step = undefined;
    this.#remember(textOf(data));
    this.#goOn();
  }

  see(effect: number, { data, done, error }: ResponsePart): void {
    const { message, parts, isRetry } = this.open.get(effect);
    const { request } = message;
    if (data) {
      const [mark] = (parts[0] ?? textOf(data)).split(" ");
      assert.equal(textOf(data), `${mark} ${parts.length}`, "G4: a response was pieced together from two");
      parts.push(textOf(data));
    }
    this.#remember(error?.code ?? parts.at(-1));
    if (!done) {
      this.#emit();
      return;
    }
    this.open.delete(effect);
    if (error?.code === OUTCOME_UNKNOWN && this.#resolves) {
      this.said.push({ type: "resolved", scope: "", route: routeOf(request.method, request.url) });
    } else if (error && !isRetry) {
      // As an SDK does, whatever the error.
      this.#fetch(request, true);
    }
    if (!this.step && (this.open.size === 0 || this.#plan.percent(60))) this.#goOn();
  }

  #goOn(): void {
    while (this.#actionsLeft-- > 0) {
      const action = this.#plan.pick(["emit", "step", "request", "two requests", "two requests"]);
      if (action === "emit") {
        this.#emit();
        continue;
      }
      if (action === "step") this.step = `step#${this.#actionsLeft}`;
      else this.#request();
      if (action === "two requests") this.#request();
      return;
    }
    if (this.open.size > 0) return;
    if (isGreedy(this.#input)) this.outOfMemory = true;
    else this.#end();
  }

  #request(): void {
    const { method, path, headers = [] } = this.#plan.pick(REQUESTS);
    const url = `http://api.test/${path}?intent=${this.#effects}`;
    const body = method === "POST" ? Buffer.from(PROMPT + this.#memory) : undefined;
    this.#fetch({ method, url, headers, body }, false);
  }

  #fetch(request, isRetry: boolean): void {
    const message = { type: "fetch", effect: ++this.#effects, scope: "", hash: this.#memory, request };
    this.open.set(message.effect, { message, parts: [], isRetry });
    this.said.push(message);
  }

  #emit(): void {
    this.said.push({ type: "emitted", scope: "", name: "progress", data: Buffer.from(this.#memory) });
  }

  /** The state is text, and each turn adds its memory to it. */
  #end(): void {
    const whole = this.#plan.percent(25) ? Buffer.from(this.#state + this.#memory) : undefined;
    const output = Buffer.from(this.#memory);
    this.said.push({ type: "end", output, change: output, whole, hibernate: this.#plan.percent(20) || undefined });
  }

  #remember(text: string): void {
    this.#memory = digestOf(this.#memory + text);
  }
}
