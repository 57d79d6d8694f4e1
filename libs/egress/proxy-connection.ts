import type { LookupAddress } from "node:dns";
import { Agent } from "node:http";
import { Agent as TlsAgent } from "node:https";
import { Duplex, finished } from "node:stream";
import { CONNECT_OPTIONS } from "../http/connect.ts";
import { lookupWith } from "./lookup.ts";

/** A model's API may think for minutes before it answers. */
const IDLE_MS = 10 * 60_000;
const MAX_PIPELINED_REQUESTS = 32;

type Job = () => Promise<void>;

/** One connection from a sandbox. It serves one request at a time, and so holds at most one socket to the outside. */
export class ProxyConnection extends Duplex {
  readonly #socket: Duplex;
  readonly #onRelease: () => void;
  readonly #aborter = new AbortController();
  readonly #idle = setTimeout(() => this.destroy(), IDLE_MS).unref();
  #jobs = Promise.resolve();
  #waiting = 0;
  #isTunnel = false;
  #upstream: { key: string; agent: Agent } | undefined;

  /** `onRelease` waits for the request in hand, so that hanging up is no way to pile up records and look-ups. */
  constructor(socket: Duplex, onRelease: () => void) {
    // A tunnel may still have bytes to deliver when both directions have ended here.
    super({ autoDestroy: false });
    this.#socket = socket;
    this.#onRelease = onRelease;
    socket
      .on("data", (data) => {
        this.#idle.refresh();
        if (!this.push(data)) socket.pause();
      })
      .on("end", () => this.push(null));
    finished(socket, (error) => error && this.destroy());
    finished(this, (error) => (error || !this.#isTunnel) && this.destroy());
  }

  /** Aborted when the connection is over. */
  get signal(): AbortSignal {
    return this.#aborter.signal;
  }

  enqueue(job: Job): void {
    if (++this.#waiting > MAX_PIPELINED_REQUESTS) return void this.destroy();
    this.#jobs = this.#jobs
      .then(() => (this.destroyed ? undefined : job()))
      .catch(() => void this.destroy())
      .then(() => void this.#waiting--);
  }

  /** The connection is the job's from here on, and ends with it. */
  enqueueTunnel(job: Job): void {
    this.#isTunnel = true;
    this.enqueue(() => job().finally(() => this.destroy()));
  }

  /** Connects to these addresses only. The last request's socket is used again if they are the same. */
  agentFor(url: URL, addresses: LookupAddress[], ca: string | undefined): Agent {
    const key = [url.origin, ...addresses.map(({ address }) => address).sort()].join(" ");
    if (this.#upstream?.key !== key) {
      this.#upstream?.agent.destroy();
      const options = { ...CONNECT_OPTIONS, keepAlive: true, lookup: lookupWith(async () => addresses) };
      this.#upstream = {
        key,
        agent: url.protocol === "https:" ? new TlsAgent({ ...options, ca }) : new Agent(options),
      };
    }
    return this.#upstream.agent;
  }

  override _read(): void {
    this.#socket.resume();
  }

  override _write(data: Buffer, _: string, done: (error?: Error | null) => void): void {
    this.#idle.refresh();
    this.#socket.write(data, done);
  }

  override _final(done: () => void): void {
    this.#socket.end(done);
  }

  override _destroy(_: Error | null, done: () => void): void {
    clearTimeout(this.#idle);
    this.#aborter.abort();
    this.#upstream?.agent.destroy();
    this.#socket.destroy();
    void this.#jobs.then(this.#onRelease);
    done();
  }
}
