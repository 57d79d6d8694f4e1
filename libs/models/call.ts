import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../protocol/errors.ts";
import type { HttpRequest } from "../protocol/guest.ts";
import type { Usage } from "../protocol/models.ts";
import { Attempt, type Connections, type ModelPart } from "./attempt.ts";
import type { Catalogue, Target } from "./catalogue.ts";
import { type Failure, headerOf, ModelError } from "./failures.ts";
import type { Key } from "./provider.ts";
import { ModelRequest } from "./request.ts";
import { type Admit, type Log, Reservation } from "./reservation.ts";
import { blamesRequest, Retries } from "./retries.ts";
import { routeOf } from "./routes.ts";

export interface Surroundings extends Connections {
  catalogue: Catalogue;
  admit: Admit;
  log: Log;
}

/** One model call of an agent: as many attempts, over keys and fallback models, as it takes to get an answer. */
export class ModelCall {
  readonly #around: Surroundings;
  readonly #onPart: (part: ModelPart) => void;
  readonly #aborted = new AbortController();
  #ended = false;
  #attempt: Attempt | undefined;
  #model = "";

  constructor(around: Surroundings, onPart: (part: ModelPart) => void) {
    this.#around = around;
    this.#onPart = onPart;
  }

  async run(http: HttpRequest): Promise<void> {
    const route = routeOf(http.url);
    let failure: Failure | undefined;
    try {
      failure = await this.#tryModels(new ModelRequest(route, http));
    } catch (error) {
      if (this.#ended) return;
      const protocol = route?.protocol ?? (headerOf(http.headers, "anthropic-version") ? "anthropic" : "openai");
      const known = error instanceof ModelError ? error : new ModelError(500, "internal", messageOf(error));
      failure = known.toFailure(protocol);
    }
    if (!failure) return;
    // The SDK's own retries would multiply ours.
    const headers = failure.head.headers.filter(([name]) => name !== "x-should-retry");
    headers.push(["x-should-retry", "false"]);
    await nextTurn();
    this.#pass({ head: { ...failure.head, headers }, data: failure.data, done: true, usage: this.#nothingUsed });
  }

  /** No part comes after this. Gives the usage that no part has carried, if a provider was at work. */
  abort(): Usage | undefined {
    if (this.#ended) return undefined;
    this.#ended = true;
    this.#aborted.abort();
    this.#attempt?.abort();
    return this.#attempt?.usage;
  }

  fail(error: NonNullable<ModelPart["error"]>): void {
    if (!this.#ended) this.#onPart({ error, done: true, usage: this.abort() ?? this.#nothingUsed });
  }

  get #nothingUsed(): Usage {
    return { model: this.#model, input: 0, output: 0 };
  }

  #pass(part: ModelPart): void {
    if (this.#ended) return;
    this.#ended = part.done === true;
    this.#onPart(part);
  }

  async #tryModels(request: ModelRequest): Promise<Failure | undefined> {
    let failure: Failure | undefined;
    for (const target of this.#around.catalogue.targetsOf(request.model, request.route)) {
      this.#model = target.name;
      failure = await this.#tryKeys(request, target);
      if (!failure || blamesRequest(failure)) break;
    }
    return failure;
  }

  async #tryKeys(request: ModelRequest, target: Target): Promise<Failure | undefined> {
    const retries = new Retries(target.provider, this.#around.settings);
    let failure: Failure | undefined;
    for (let next = retries.next(); next; next = retries.next()) {
      await this.#wait(next.waitMs);
      const tried = await this.#tryWithinLimits(request, target, next.key);
      if (tried instanceof ModelError) return tried.toFailure(request.route.protocol);
      failure = tried;
      if (!failure) break;
      this.#around.log.warn({ model: target.name, status: failure.head.status }, "an attempt at a model call failed");
      retries.failed(next.key, failure);
    }
    return failure;
  }

  /** Gives a ModelError if the provider's rate limits leave no room. */
  async #tryWithinLimits(request: ModelRequest, target: Target, key: Key): Promise<Failure | ModelError | undefined> {
    const { admit, log, settings } = this.#around;
    const reservation = new Reservation(target.provider.settings, admit, log);
    let requests = 0;
    try {
      const waitMs = await reservation.take(request.estimatedTokens, settings.maxWaitMs);
      if (waitMs === null) {
        const message = `The fleet's rate limit for ${target.name} has no room within models.maxWait (${settings.maxWaitMs} ms)`;
        return new ModelError(429, "rate_limit_exceeded", message);
      }
      await this.#wait(waitMs);
      requests = 1;
      return await this.#tryAskingForUsage(request, target, key);
    } finally {
      const { input, output } = this.#attempt?.usage ?? this.#nothingUsed;
      reservation.settle(requests, input + output);
    }
  }

  async #tryAskingForUsage(request: ModelRequest, target: Target, key: Key): Promise<Failure | undefined> {
    const ask = request.lacksUsage && !target.provider.refusesStreamOptions;
    const failure = await this.#tryOnce(request, target, key, ask);
    if (!ask || !failure || !blamesRequest(failure) || !failure.data.includes("stream_options")) return failure;
    // Some providers refuse a field that they do not know, and this one was not the agent's doing.
    const again = await this.#tryOnce(request, target, key, false);
    if (!again && !this.#aborted.signal.aborted) target.provider.refusesStreamOptions = true;
    return again;
  }

  async #tryOnce(request: ModelRequest, target: Target, key: Key, askForUsage: boolean): Promise<Failure | undefined> {
    this.#aborted.signal.throwIfAborted();
    this.#attempt = new Attempt(this.#around, { request, target, key, askForUsage }, (part) => this.#pass(part));
    const failure = await this.#attempt.outcome;
    if (failure) this.#attempt = undefined;
    return failure;
  }

  async #wait(ms: number): Promise<void> {
    const { signal } = this.#aborted;
    signal.throwIfAborted();
    if (ms > 0) await sleep(Math.ceil(ms), undefined, { signal });
  }
}
