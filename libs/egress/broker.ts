import type { LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import type { LookupFunction } from "node:net";
import { Agent, type Dispatcher, errors, Pool } from "undici";
import { CONNECT_OPTIONS } from "../http/connect.ts";
import type { ResponsePart } from "../protocol/records.ts";
import { Forbidden, RuledExchange } from "./forbidden.ts";
import { type EgressRules, refuseAddress, refuseUrl } from "./rules.ts";

interface BrokerRequest {
  method: string;
  url: string;
  headers: [string, string][];
  body?: Uint8Array;
}

type Resolver = (hostname: string) => Promise<LookupAddress[]>;

/** These describe the connection and its framing, which are the broker's. */
const DROPPED_HEADERS = new Set([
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
  private readonly resolve: Resolver;
  /** The broker's own, so that a connection checked under these rules never serves other rules. */
  private readonly agent: Agent;
  private readonly inFlight = new Set<RuledExchange>();

  constructor(
    rules: EgressRules,
    limits: { valueBytes: number },
    resolve: Resolver = (hostname) => lookup(hostname, { all: true }),
  ) {
    this.rules = rules;
    this.maxBytes = limits.valueBytes;
    this.resolve = resolve;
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
    const kept = headers.filter(([name]) => !DROPPED_HEADERS.has(name.toLowerCase()));
    return { origin: url.origin, path: url.pathname + url.search, method, headers: kept.flat(), body };
  }

  private poolFor(origin: URL): Pool {
    // The socket connects to the very addresses checked here, so a name that changes its answer gains nothing.
    const checkedLookup: LookupFunction = (hostname, _, callback) => {
      this.allowedAddresses(origin, hostname).then(
        (addresses) => callback(null, addresses),
        (error) => callback(error, []),
      );
    };
    return new Pool(origin, {
      // A tool may take ten minutes; the turn has the limit.
      headersTimeout: 0,
      bodyTimeout: 0,
      connect: { ...CONNECT_OPTIONS, lookup: checkedLookup },
    });
  }

  private async allowedAddresses(origin: URL, hostname: string): Promise<LookupAddress[]> {
    const addresses = await this.resolve(hostname);
    const refusals = addresses.map(({ address }) => refuseAddress(this.rules, origin, address));
    const allowed = addresses.filter((_, index) => refusals[index] === undefined);
    if (allowed.length === 0) throw new Forbidden(refusals[0]);
    return allowed;
  }
}
