import type * as Http from "node:http";
import { urlToHttpOptions } from "node:url";
import { journaledFetch } from "./fetch.ts";
import { ResponseSocket } from "./node-http-socket.ts";

type Protocol = "http:" | "https:";
type OnResponse = (response: Http.IncomingMessage) => void;

const DEFAULT_PORTS = { "http:": 80, "https:": 443 };

/** Reads `(url, options?, callback?)` and `(options, callback?)`. */
function argumentsOf(args: unknown[]): [Http.RequestOptions, OnResponse | undefined] {
  const [first, second] = args.filter((arg) => typeof arg !== "function") as (object | string | undefined)[];
  const base = typeof first === "string" || first instanceof URL ? urlToHttpOptions(new URL(first)) : first;
  return [{ ...base, ...(second as object) }, args.find((arg) => typeof arg === "function") as OnResponse | undefined];
}

/** From the text that Node has made, which is the only place that has them however they were given. */
const headersIn = (head: string): [string, string][] =>
  Array.from(head.matchAll(/\r\n([^:\r]+): ([^\r]*)/g), ([, name, value]) => [name as string, value as string]);

/** `fetch` wraps a connection's error, and this client's users look for its code on the error itself. */
const unwrapped = (error: Error): Error =>
  error instanceof TypeError && error.cause instanceof Error ? error.cause : error;

/**
 * Stands in for the client of `node:http` or `node:https`. It is Node's own, so its events and errors are the usual
 * ones, but each request has a connection of its own that ends in `fetch`: a pool would be shared between turns.
 */
export function journaledClient(http: typeof Http, protocol: Protocol): object {
  class ClientRequest extends http.ClientRequest {
    declare _header: string;
    declare res: Http.IncomingMessage | null;
    readonly #socket: ResponseSocket;
    readonly #origin: string;
    readonly #body: Uint8Array[] = [];

    constructor(...args: unknown[]) {
      const [options, onResponse] = argumentsOf(args);
      if (options.socketPath) throw new TypeError("a sandbox has no Unix sockets to send a request to");
      if (options.protocol && options.protocol !== protocol) {
        const message = `Protocol "${options.protocol}" not supported. Expected "${protocol}"`;
        throw Object.assign(new TypeError(message), { code: "ERR_INVALID_PROTOCOL" });
      }
      const socket = new ResponseSocket();
      const defaultPort = DEFAULT_PORTS[protocol];
      super(
        { ...options, protocol: "http:", defaultPort, agent: undefined, createConnection: () => socket },
        onResponse,
      );
      this.protocol = protocol;
      this.#socket = socket.setTimeout(options.timeout ?? 0);
      const host = this.host.includes(":") && !this.host.startsWith("[") ? `[${this.host}]` : this.host;
      this.#origin = `${protocol}//${host}:${options.port || defaultPort}`;
      // The broker sends a request whole, so nobody else will ask for the body.
      if (this.hasHeader("expect")) socket.push("HTTP/1.1 100 Continue\r\n\r\n");
    }

    override write(...args: unknown[]): boolean {
      this.#keep(args);
      return Reflect.apply(super.write, this, args);
    }

    override end(...args: unknown[]): this {
      const isFirst = !this.writableEnded;
      this.#keep(args);
      Reflect.apply(super.end, this, args);
      if (isFirst && !this.destroyed) this.#send().catch((error) => this.#fail(unwrapped(error)));
      return this;
    }

    #keep([chunk, encoding]: unknown[]): void {
      if (chunk instanceof Uint8Array) this.#body.push(Buffer.from(chunk));
      else if (typeof chunk === "string")
        this.#body.push(Buffer.from(chunk, typeof encoding === "string" ? (encoding as BufferEncoding) : "utf8"));
    }

    async #send(): Promise<void> {
      const body = Buffer.concat(this.#body.splice(0));
      // A request meant for a proxy has the whole URL as its path.
      const response = await journaledFetch(this.path.startsWith("/") ? this.#origin + this.path : this.path, {
        method: this.method,
        headers: headersIn(this._header),
        body: body.length > 0 ? body : undefined,
        redirect: "manual",
        signal: this.#socket.signal,
      });
      await this.#socket.play(response);
    }

    /** Once there is a response, Node reports a lost connection on that, as "aborted". */
    #fail(cause: Error): void {
      if (this.#socket.destroyed) return;
      this.res?.prependOnceListener("error", (error) => Object.assign(error, { cause }));
      this.#socket.destroy(this.res ? undefined : cause);
    }
  }

  const request = (...args: unknown[]): ClientRequest => new ClientRequest(...args);
  const client = { request, get: (...args: unknown[]) => request(...args).end() };
  return protocol === "http:" ? { ...client, ClientRequest } : client;
}
