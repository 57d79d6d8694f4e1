import { Agent } from "undici";
import { CONNECT_OPTIONS } from "../http/connect.ts";
import { DormouseError } from "../protocol/errors.ts";
import type { HttpRequest } from "../protocol/guest.ts";
import type { Usage } from "../protocol/models.ts";
import type { ModelPart } from "./attempt.ts";
import { ModelCall, type Surroundings } from "./call.ts";
import { Catalogue } from "./catalogue.ts";

/** An agent's calls are often further apart than undici's 4 s. A provider's shorter `Keep-Alive` hint wins. */
const KEEP_ALIVE_MS = 60_000;
const CLOSED = { code: "UND_ERR_DESTROYED", message: "The model gateway was closed" };

/** Makes the model calls of a node's sandboxes, with keys that they never see. */
export class ModelGateway {
  readonly #around: Surroundings;
  readonly #inFlight = new Set<ModelCall>();
  #closed = false;

  /** Throws `invalid_config` if the settings name a variable or a provider that is not there. */
  constructor(options: Pick<Surroundings, "settings" | "limits" | "admit" | "log">) {
    const { settings } = options;
    if (settings.problems.length > 0) throw new DormouseError("invalid_config", settings.problems.join("; "));
    // Each attempt keeps its own time-outs.
    const dispatcher = new Agent({
      connect: CONNECT_OPTIONS,
      keepAliveTimeout: KEEP_ALIVE_MS,
      headersTimeout: 0,
      bodyTimeout: 0,
    });
    this.#around = { ...options, dispatcher, catalogue: new Catalogue(settings) };
  }

  /**
   * Never throws, and calls `onPart` only later. The first part has `head` or `error`; the last has `done` and `usage`.
   * Returns a function that aborts the call, after which no part comes. Usage is given once: by the last part, or by
   * the abort that came before it.
   */
  send(request: HttpRequest, onPart: (part: ModelPart) => void): () => Usage | undefined {
    const call = new ModelCall(this.#around, (part) => {
      if (part.done) this.#inFlight.delete(call);
      onPart(part);
    });
    this.#inFlight.add(call);
    if (this.#closed) setImmediate(() => call.fail(CLOSED));
    else void call.run(request);
    return () => {
      this.#inFlight.delete(call);
      return call.abort();
    };
  }

  /** Calls in flight, and any sent later, end with an error part. */
  async close(): Promise<void> {
    this.#closed = true;
    // So that `onPart` never runs inside its owner's own call.
    await Promise.resolve();
    for (const call of this.#inFlight) call.fail(CLOSED);
    await this.#around.dispatcher.destroy();
  }
}
