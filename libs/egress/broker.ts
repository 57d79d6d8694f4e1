import { Agent, type Dispatcher, errors, Pool } from "undici";
import { CONNECT_OPTIONS } from "../http/connect.ts";
import type { ResponsePart } from "../protocol/records.ts";
import { Forbidden, RuledExchange } from "./forbidden.ts";
import { checkedLookup, type Resolver } from "./lookup.ts";
import { type EgressRules, refuseUrl } from "./rules.ts";

interface BrokerRequest {
  method: string;
  url: string;
  headers: [string, string][];
  body?: Uint8Array;
}

/** Gives the headers to send in place of these, or throws if the request must not go. */
export type HeaderHook = (url: URL, headers: BrokerRequest["headers"]) => BrokerRequest["headers"];

/** These describe the connection and its framing, which are the broker's. */
export const DROPPED_HEADERS = new Set([
  "connection",
  "content-length",
  "expect",
  "host",
  "keep-alive",
  "proxy-authenticate",
  "proxy-authorization",
  "proxy-connection",
  "te",
  "trailer",
  "transfer-encoding",
  "upgrade",
]);

/** Makes the HTTP requests of sandboxes that share one set of rules. It neither follows redirects nor retries. */
export class Broker {
  private readonly rules: EgressRules;
  private readonly maxBytes: number;
  private readonly resolve: Resolver | undefined;
  private readonly headersFor: HeaderHook;
  /** The broker's own, so that a connection checked under these rules never serves other rules. */
  private readonly agent: Agent;
  private readonly inFlight = new Set<RuledExchange>();

  constructor(
    rules: EgressRules,
    limits: { valueBytes: number },
    resolve?: Resolver,
    headersFor: HeaderHook = (_, headers) => headers,
  ) {
    this.rules = rules;
    this.maxBytes = limits.valueBytes;
    this.resolve = resolve;
    this.headersFor = headersFor;
    this.agent = new Agent({ factory: (origin) => this.poolFor(new URL(origin)) });
  }

  /**
   * Never throws, and calls `onPart` only later. The first part has `head` or `error`, and the last has `done`.
   * Returns a function that aborts the request; no part comes after that.
   */
  send(request: BrokerRequest, onPart: (part: ResponsePart) => void): () => void {
    const exchange = new RuledExchange(request.method, this.maxBytes, (part) => {
      if (part.done) this.inFlight.delete(exchange);
      onPart(part);
    });
    this.inFlight.add(exchange);
    try {
      this.agent.dispatch(this.optionsFor(request), exchange);
    } catch (error) {
      exchange.fail(error);
    }
    return () => {
      this.inFlight.delete(exchange);
      exchange.abort();
    };
  }

  /** Requests in flight, and any sent later, end with an error part. */
  async close(): Promise<void> {
    for (const exchange of this.inFlight) exchange.fail(new errors.ClientDestroyedError("The broker was closed"));
    await this.agent.destroy();
  }

  private optionsFor({ method, url: text, headers, body }: BrokerRequest): Dispatcher.DispatchOptions {
    const url = new URL(text);
    if (url.protocol !== "http:" && url.protocol !== "https:")
      throw new errors.InvalidArgumentError(`Only http: and https: URLs can be fetched, not ${url.protocol}`);
    if (method.toUpperCase() === "CONNECT") throw new errors.InvalidArgumentError("The method CONNECT is not allowed");
    const refusal = refuseUrl(this.rules, url);
    if (refusal) throw new Forbidden(refusal);
    const kept = this.headersFor(url, headers).filter(([name]) => !DROPPED_HEADERS.has(name.toLowerCase()));
    return { origin: url.origin, path: url.pathname + url.search, method, headers: kept.flat(), body };
  }

  private poolFor(origin: URL): Pool {
    return new Pool(origin, {
      // A tool may take ten minutes; the turn has the limit.
      headersTimeout: 0,
      bodyTimeout: 0,
      connect: { ...CONNECT_OPTIONS, lookup: checkedLookup(this.rules, origin, this.resolve) },
    });
  }
}
