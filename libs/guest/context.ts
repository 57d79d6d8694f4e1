import { chat } from "../chat/chat.ts";
import { EVENT_TYPE, type RunTurn, STEP_ROUTE } from "../protocol/guest.ts";
import { MODEL_VARIABLES } from "../protocol/models.ts";
import type { Context } from "../sdk/context.ts";
import { OutcomeUnknownError } from "../sdk/outcome-unknown.ts";
import { checkLabel } from "./ask.ts";
import { callAgent, mapLimited } from "./calls.ts";
import { exec, processNamed, spawn } from "./commands.ts";
import { currentStrand, within } from "./current.ts";
import { causesOf } from "./errors.ts";
import { journaledFetch } from "./fetch.ts";
import { filesOver } from "./files.ts";
import { doJob } from "./jobs.ts";
import { log } from "./log.ts";
import type { TurnState } from "./memory.ts";
import { schedule, unschedule } from "./schedule.ts";
import type { StepSupplies } from "./step-tools.ts";
import { Steps } from "./steps.ts";
import type { Strand } from "./strand.ts";
import { encodeWithin } from "./values.ts";
import { Waits } from "./waits.ts";

const CHAT_URL = `${MODEL_VARIABLES.OPENAI_BASE_URL}/chat/completions`;

type Api = Context<unknown>;

/** What the code has asked to happen when its turn ends. */
export interface Requests {
  hibernate?: true;
}

export interface ContextOptions {
  turn: Strand;
  state: TurnState;
  requests: Requests;
  supplies: StepSupplies;
  /** Decodes a task's input, and checks it against the agent's schema. */
  readInput(bytes: Uint8Array): Promise<unknown>;
}

/** `ctx`. Its functions are bound, so they can be taken off it. */
export class TurnContext implements Context<unknown> {
  readonly sessionId: string;
  readonly taskId: string;
  readonly log = log;
  readonly map = mapLimited;
  readonly #turn: Strand;
  readonly #state: TurnState;
  readonly #options: ContextOptions;
  #waits: Waits | undefined;
  #steps: Steps | undefined;
  #signal: AbortSignal | undefined;

  constructor({ sessionId, taskId }: RunTurn, options: ContextOptions) {
    this.sessionId = sessionId;
    this.taskId = taskId;
    this.#turn = options.turn;
    this.#state = options.state;
    this.#options = options;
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

  readonly step: Api["step"] = (name, body, options) => {
    this.#steps ??= new Steps(this.#turn, this.#options.supplies);
    return this.#steps.run(name, body, options);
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
    if (unknown.route.startsWith(STEP_ROUTE)) {
      this.#refuseInStep("ctx.resolve of a step's outcome");
      this.#steps?.reopen(unknown.route);
    }
    const strand = this.#strand;
    strand.timeline.output({ type: "resolved", scope: strand.scope, route: unknown.route }, strand);
  };

  readonly hibernate = (): void => {
    this.#refuseInStep("ctx.hibernate");
    this.#options.requests.hibernate = true;
  };

  readonly sleep: Api["sleep"] = async (when) => this.#waitsFor("ctx.sleep").sleep(when);

  readonly waitFor = (async (name, options) => this.#waitsFor("ctx.waitFor").waitFor(name, options)) as Api["waitFor"];

  readonly receive = (async (options) => this.#waitsFor("ctx.receive").receive(options)) as Api["receive"];

  readonly schedule: Api["schedule"] = (name, when, input = null) => schedule(this.#strand, name, when, input);

  readonly unschedule: Api["unschedule"] = (name) => unschedule(this.#strand, name);

  readonly call = (async (agent, input, options) => {
    this.#refuseInStep("ctx.call");
    return callAgent(this.#turn, "call", agent, input, options);
  }) as Api["call"];

  readonly send = (async (agent, input, options) => {
    this.#refuseInStep("ctx.send");
    return callAgent(this.#turn, "send", agent, input, options);
  }) as Api["send"];

  readonly exec: Api["exec"] = (command, options) => exec(this.#strand, command, options);

  readonly spawn: Api["spawn"] = (command, options) => spawn(() => this.#strand, command, options);

  readonly process: Api["process"] = (name) => processNamed(() => this.#strand, name);

  get files(): Api["files"] {
    return filesOver((job, bulk) => doJob(this.#strand, job, { bulk }));
  }

  readonly checkpoint = (label: string): void => {
    checkLabel("a checkpoint's label", label);
    const strand = this.#strand;
    strand.timeline.output({ type: "marked", scope: strand.scope, label, ...this.#state.preview() }, strand);
  };

  readonly chat: Api["chat"] = async (options) => {
    this.#refuseInStep("ctx.chat");
    const { signal, emit, waitFor, checkpoint } = this;
    const uniqueId = (): string => this.#turn.dice.bytes(12).toString("hex");
    return chat({ fetch: journaledFetch, url: CHAT_URL, signal, emit, waitFor, checkpoint, uniqueId }, options);
  };

  #waitsFor(what: string): Waits {
    this.#refuseInStep(what);
    this.#waits ??= new Waits(this.#turn, this.#options.readInput);
    return this.#waits;
  }

  get #strand(): Strand {
    const strand = currentStrand();
    return strand?.timeline === this.#turn.timeline ? strand : this.#turn;
  }

  #refuseInStep(what: string): void {
    if (this.#strand.inStep)
      throw new Error(`${what} cannot be used inside a step, because a replay skips the step's body`);
  }
}
