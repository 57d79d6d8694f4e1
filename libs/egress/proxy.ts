import type { LookupAddress } from "node:dns";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { Socket } from "node:net";
import type { Duplex, Transform } from "node:stream";
import { messageOf } from "../protocol/errors.ts";
import type { GitCredential } from "../protocol/manifest.ts";
import type { Egressed } from "../protocol/records.ts";
import type { Secret } from "../protocol/store.ts";
import { Forbidden } from "./forbidden.ts";
import { GitHosts } from "./git.ts";
import { gitPassage } from "./git-passage.ts";
import { authorityOf, hostOf, isAddress, parseAuthority } from "./hosts.ts";
import { allowedAddresses, type Resolver } from "./lookup.ts";
import { ProxyConnection } from "./proxy-connection.ts";
import { ProxyFailure, rawFailure, sendFailure } from "./proxy-failure.ts";
import { forward, PLAIN_PASSAGE } from "./proxy-forward.ts";
import { failTunnel, openTunnel, relay } from "./proxy-tunnel.ts";
import { type EgressRules, parseEgress, refuseUrl } from "./rules.ts";
import { serverNameChecks } from "./server-name.ts";

export { checkGitCredentials, gitEnvironment } from "./git.ts";

const MAX_CONNECTIONS = 256;
const MAX_HEADER_BYTES = 32 * 1024;
/** The longest name that DNS has, and a port. */
const MAX_AUTHORITY_LENGTH = 253 + ":65535".length;
const MAX_TARGET_LENGTH = 512;

type Decision = Omit<Egressed, "type">;

interface ProxyOptions {
  /** The agent's `codeSandbox.egress`. */
  egress: string[];
  git: GitCredential[];
  secretOf(name: string): Secret;
  /** Resolves when the decision is durable. Nothing leaves if it rejects. */
  record(decision: Decision): Promise<void>;
  lookup?: Resolver;
  /** The authorities to trust, in place of the node's, where the proxy itself speaks TLS. */
  ca?: string;
}

/** A code sandbox's only way out: an HTTP proxy that checks and records each request and tunnel. */
export class EgressProxy {
  readonly #options: ProxyOptions;
  readonly #rules: EgressRules;
  readonly #git: GitHosts;
  readonly #server = createServer({ maxHeaderSize: MAX_HEADER_BYTES, requireHostHeader: false });
  readonly #connections = new Set<ProxyConnection>();
  #closed = false;

  constructor(options: ProxyOptions) {
    this.#options = options;
    this.#rules = parseEgress(options.egress, "codeSandbox.egress");
    this.#git = new GitHosts(options.git, options.egress);
    // Past a count Node drops headers silently, even one that frames the body. Their size is the bound.
    this.#server.maxHeadersCount = 0;
    this.#server
      .on("request", (request, response) => {
        const connection = request.socket as Duplex as ProxyConnection;
        connection.enqueue(() =>
          this.#request(connection, request, response).catch((error) =>
            sendFailure(response, error, connection.signal),
          ),
        );
      })
      .on("connect", (request, socket, head) => {
        const connection = socket as ProxyConnection;
        connection.unshift(head);
        connection.enqueueTunnel(() => this.#tunnel(connection, request.url ?? ""));
      });
  }

  accept(socket: Duplex): void {
    socket.on("error", () => socket.destroy());
    if (this.#closed) socket.destroy();
    else if (this.#connections.size >= MAX_CONNECTIONS) {
      const failure = new ProxyFailure(503, `A code sandbox can have ${MAX_CONNECTIONS} connections open.`);
      socket.end(rawFailure(failure), () => socket.destroy());
    } else {
      const connection = new ProxyConnection(socket, () => this.#connections.delete(connection));
      this.#connections.add(connection);
      this.#server.emit("connection", connection);
    }
  }

  /** Ends every connection, and any that comes later. */
  close(): void {
    this.#closed = true;
    for (const connection of this.#connections) connection.destroy();
  }

  async #request(connection: ProxyConnection, request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = "", url: text = "" } = request;
    const asked = /^https?:\/\//i.test(text) && URL.canParse(text) ? new URL(text) : undefined;
    if (!asked || !originAt(authorityOf(asked)))
      throw new ProxyFailure(400, "This is a proxy: it takes a whole http: or https: URL, or CONNECT host:port.");
    const url = this.#git.realUrlOf(asked);
    const decision = { method, target: (url.origin + url.pathname).slice(0, MAX_TARGET_LENGTH) };
    const entry = this.#git.entryFor(method, url);
    let passage = PLAIN_PASSAGE;
    if (entry) {
      const secret = this.#options.secretOf(entry.secret);
      if ("problem" in secret) return this.#refuse(decision, secret.problem);
      passage = gitPassage(entry.username, secret, this.#git);
    }
    const addresses = await this.#admit(connection, decision, entry?.rules ?? this.#rules, url);
    const agent = connection.agentFor(url, addresses, this.#options.ca);
    await forward(request, response, { url, agent, passage, signal: connection.signal });
  }

  async #tunnel(connection: ProxyConnection, authority: string): Promise<void> {
    let upstream: Socket;
    let checks: Transform[];
    try {
      const origin = originAt(authority);
      if (!origin) throw new ProxyFailure(400, "CONNECT takes host:port.");
      const decision = { method: "CONNECT", target: authorityOf(origin) };
      const addresses = await this.#admit(connection, decision, this.#rules, origin);
      upstream = await openTunnel(origin, addresses, connection.signal);
      checks = serverNameChecks(this.#rules, origin, (refusal) => this.#refuse(decision, refusal));
    } catch (error) {
      return failTunnel(connection, error);
    }
    await relay(connection, upstream, checks);
  }

  /**
   * Gives the addresses to connect to, or none if the URL has its own. A look-up is itself a message to the outside,
   * so it follows the record, and the refusal of what it finds is a second one.
   */
  async #admit(
    connection: ProxyConnection,
    decision: Decision,
    rules: EgressRules,
    url: URL,
  ): Promise<LookupAddress[]> {
    const refusal = refuseUrl(rules, url);
    if (refusal) return this.#refuse(decision, refusal);
    await this.#record(decision);
    connection.signal.throwIfAborted();
    const host = hostOf(url);
    if (isAddress(host)) return [];
    const addresses = await allowedAddresses(rules, url, host, this.#options.lookup).catch((error) =>
      error instanceof Forbidden ? this.#refuse(decision, error.message) : Promise.reject(error),
    );
    connection.signal.throwIfAborted();
    return addresses;
  }

  async #refuse(decision: Decision, refusal: string): Promise<never> {
    await this.#record({ ...decision, refusal });
    throw new ProxyFailure(403, refusal);
  }

  async #record(decision: Decision): Promise<void> {
    try {
      await this.#options.record(decision);
    } catch (error) {
      throw new ProxyFailure(503, `The request could not be recorded, so it was not sent: ${messageOf(error)}`);
    }
  }
}

function originAt(authority: string): URL | undefined {
  return authority.length <= MAX_AUTHORITY_LENGTH ? parseAuthority(authority) : undefined;
}
