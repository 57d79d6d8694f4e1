import type { ProviderSettings } from "../platform/config-models.ts";
import { redactorOf } from "./redact.ts";
import type { ModelRequest } from "./request.ts";

const ANTHROPIC_VERSION = "2023-06-01";

export interface Key {
  /** Empty for a provider that needs none. */
  readonly text: string;
  restsUntil: number;
}

/** One provider, and what this node has learned of it. */
export class Provider {
  readonly settings: ProviderSettings;
  readonly redact: (text: string) => string;
  /** It refused a call for our `stream_options`, and took it without. */
  refusesStreamOptions = false;
  readonly #base: URL;
  readonly #prefix: string;
  readonly #keys: Key[];
  #turn = 0;

  constructor(settings: ProviderSettings) {
    const { keys, baseUrl, protocol } = settings;
    this.settings = settings;
    this.redact = redactorOf(keys);
    this.#keys = (keys.length > 0 ? keys : [""]).map((text) => ({ text, restsUntil: 0 }));
    this.#base = new URL(baseUrl);
    const path = this.#base.pathname.replace(/\/$/, "");
    this.#prefix = protocol === "anthropic" && !path.endsWith("/v1") ? `${path}/v1` : path;
  }

  /**
   * Round robin, with resting keys last. They are not left out: a refusal may concern just one model, and must not
   * let one agent shut the provider for all.
   */
  keysInTurn(): Key[] {
    const now = performance.now();
    const ready = this.#keys.filter(({ restsUntil }) => restsUntil <= now);
    const resting = this.#keys.filter(({ restsUntil }) => restsUntil > now).sort((a, b) => a.restsUntil - b.restsUntil);
    const first = this.#turn++ % (ready.length || 1);
    return [...ready.slice(first), ...ready.slice(0, first), ...resting];
  }

  /** Where a key goes. The URL is made of the settings and the route table, with nothing of the agent's. */
  addressOf({ route, headers: forwarded }: ModelRequest, { text: key }: Key) {
    const anthropic = route.protocol === "anthropic";
    const headers = {
      ...(anthropic && { "anthropic-version": ANTHROPIC_VERSION }),
      ...forwarded,
      ...(key && (anthropic ? { "x-api-key": key } : { authorization: `Bearer ${key}` })),
      "content-type": "application/json",
      "user-agent": "dormouse",
    };
    return { origin: this.#base.origin, path: this.#prefix + route.path + this.#base.search, headers };
  }
}
