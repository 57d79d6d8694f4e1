import { type HttpRequest, MAX_TELEMETRY_BYTES } from "../protocol/guest.ts";
import type { Broker } from "./broker.ts";
import { parseHosts } from "./hosts.ts";

const MAX_IN_FLIGHT = 32;
const TIMEOUT_MS = 10_000;
const WARN_EVERY_MS = 60_000;

/** Sends an agent's telemetry once, for nobody who waits. What does not fit is dropped. */
export class TelemetrySender {
  readonly #isListed: (url: URL) => boolean;
  readonly #broker: Broker;
  readonly #warn: (problem: string) => void;
  #inFlight = 0;
  #warnedAt = Number.NEGATIVE_INFINITY;

  constructor(hosts: string[], broker: Broker, warn: (problem: string) => void) {
    this.#isListed = parseHosts("telemetry", hosts);
    this.#broker = broker;
    this.#warn = warn;
  }

  send(request: HttpRequest): void {
    const url = new URL(request.url);
    if (!this.#isListed(url)) return;
    if ((request.body?.length ?? 0) > MAX_TELEMETRY_BYTES) this.#report(`a body is over ${MAX_TELEMETRY_BYTES} bytes`);
    else if (this.#inFlight >= MAX_IN_FLIGHT) this.#report(`${MAX_IN_FLIGHT} requests are already in flight`);
    else this.#start(request, url.host);
  }

  #start(request: HttpRequest, host: string): void {
    this.#inFlight++;
    const timeout = setTimeout(() => {
      abort();
      this.#inFlight--;
      this.#report(`${host} did not answer within ${TIMEOUT_MS} ms`);
    }, TIMEOUT_MS).unref();
    const abort = this.#broker.send(request, ({ head, error, done }) => {
      if (head && head.status >= 300) this.#report(`${host} answered ${head.status}`);
      if (error) this.#report(error.message);
      if (!done) return;
      clearTimeout(timeout);
      this.#inFlight--;
    });
  }

  #report(problem: string): void {
    if (performance.now() - this.#warnedAt < WARN_EVERY_MS) return;
    this.#warnedAt = performance.now();
    this.#warn(problem);
  }
}
