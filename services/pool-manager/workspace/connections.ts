import type { Duplex } from "node:stream";
import { EgressProxy } from "../../../libs/egress/proxy.ts";
import type { Egressed } from "../../../libs/protocol/records.ts";
import type { Setup, Surroundings } from "./surroundings.ts";

/** A code sandbox's connections: each goes through the proxy, and leaves once the journal has it. */
export class Connections {
  readonly #handle: Surroundings["handle"];
  readonly #waiting = new Map<number, (refusal: string | undefined) => void>();
  #lastTicket = 0;
  #open = 0;
  /** The latest that was allowed since there was no connection at all. */
  #tunnel: Egressed | undefined;
  #proxy: EgressProxy | undefined;

  constructor(handle: Surroundings["handle"]) {
    this.#handle = handle;
  }

  accept(socket: Duplex, setup: Setup): void {
    const { egress = [], git = [] } = setup.agent.manifest.codeSandbox ?? {};
    const record = (decision: Omit<Egressed, "type">): Promise<void> =>
      this.#record({ type: "egressed", ...decision, target: setup.mask()?.text(decision.target) ?? decision.target });
    this.#proxy ??= new EgressProxy({ egress, git, secretOf: setup.secretOf, record });
    this.#proxy.accept(socket);
    this.#open++;
    socket.once("close", () => {
      if (--this.#open === 0) this.#tunnel = undefined;
    });
  }

  /** A command could send through a background process's tunnel, so the journal must show it as open before one starts. */
  async noteOpenTunnel(): Promise<void> {
    // Its closing meanwhile is no reason not to start.
    if (this.#tunnel) await this.#record(this.#tunnel).catch(() => {});
  }

  recorded(ticket: number, refusal: string | undefined): void {
    this.#waiting.get(ticket)?.(refusal);
    this.#waiting.delete(ticket);
  }

  /** Later connections are checked against the rules that they come with. */
  closeAll(): void {
    this.#proxy?.close();
    this.#proxy = undefined;
    for (const ticket of this.#waiting.keys()) this.recorded(ticket, "the connection was closed");
  }

  #record(record: Egressed): Promise<void> {
    const ticket = ++this.#lastTicket;
    if (record.method === "CONNECT" && !record.refusal && this.#open > 0) this.#tunnel = record;
    return new Promise((resolve, reject) => {
      this.#waiting.set(ticket, (refusal) => (refusal ? reject(new Error(refusal)) : resolve()));
      this.#handle({ type: "files", what: "connection", ticket, record });
    });
  }
}
