import { connect, isIPv6, type Socket } from "node:net";
import { CONNECT_OPTIONS } from "../http/connect.ts";
import { errorOf } from "../http/exchange.ts";
import { MAX_SOCKET_WRITE_BYTES, type SocketCommand, type SocketEvent } from "../protocol/guest.ts";
import { Forbidden } from "./forbidden.ts";
import { parseAuthority, socketHostOf } from "./hosts.ts";
import { checkedLookup } from "./lookup.ts";
import { type EgressRules, refuseUrl } from "./rules.ts";

const MAX_SOCKETS = 128;
/** While this much waits for the sandbox to read it, its sockets are not read either. */
const MAX_BACKLOG_BYTES = 8 * 1024 * 1024;
const BACKLOG_RETRY_MS = 20;
const KEEP_ALIVE_MS = 30_000;

interface Guest {
  send(event: SocketEvent): void;
  isRunning(turn: number): boolean;
  backlogBytes(): number;
}

interface Open {
  socket: Socket;
  /** 0 for a resource's. */
  turn: number;
  retry?: NodeJS.Timeout;
}

const failure = (code: string, message: string): Error => Object.assign(new Error(message), { code });

/** The TCP connections that a node holds for one sandbox. It carries bytes only: TLS ends in the sandbox. */
export class Sockets {
  readonly #rules: EgressRules;
  readonly #guest: Guest;
  readonly #open = new Map<number, Open>();

  constructor(rules: EgressRules, guest: Guest) {
    this.#rules = rules;
    this.#guest = guest;
  }

  handle(message: SocketCommand): void {
    const id = message.socket;
    const open = this.#open.get(id);
    if (!open) {
      if (message.command === "connect") this.#connect(message);
      return;
    }
    const { socket } = open;
    if (message.command === "write") {
      if (socket.writableLength > MAX_SOCKET_WRITE_BYTES) socket.destroy(failure("ENOBUFS", "too much was written"));
      else socket.write(message.data, (error) => error || this.#tell(id, "more"));
    } else if (message.command === "more") this.#resume(open);
    else if (message.command === "end") socket.end();
    else this.#drop(id);
  }

  /** Closes a turn's sockets, or all. */
  close(turn?: number): void {
    for (const [id, open] of this.#open) if (turn === undefined || open.turn === turn) this.#drop(id);
  }

  #connect({ socket: id, turn, host, port }: Extract<SocketCommand, { command: "connect" }>): void {
    if (turn !== 0 && !this.#guest.isRunning(turn)) return;
    const fail = (error: unknown): void => {
      const { code, message } = errorOf(error);
      const refused = error instanceof Forbidden;
      this.#guest.send({ type: "socket", socket: id, event: "error", code: refused ? "EACCES" : code, message });
    };
    try {
      const socket = this.#dial(host, port);
      this.#open.set(id, { socket, turn });
      socket
        .on("connect", () => {
          socket.setTimeout(0);
          this.#tell(id, "connect");
        })
        .on("timeout", () => socket.destroy(failure("ETIMEDOUT", `connect ETIMEDOUT ${host}:${port}`)))
        .on("data", (data) => {
          socket.pause();
          this.#guest.send({ type: "socket", socket: id, event: "data", data });
        })
        .on("end", () => this.#tell(id, "end"))
        .on("error", fail)
        .on("close", () => this.#open.get(id)?.socket === socket && this.#drop(id));
    } catch (error) {
      fail(error);
    }
  }

  #dial(host: string, port: number): Socket {
    const origin = parseAuthority(`${isIPv6(host) ? `[${host}]` : host}:${port}`);
    if (!origin) throw failure("EINVAL", `${host}:${port} is not a host and a port`);
    const refusal = refuseUrl(this.#rules, origin);
    if (refusal) throw new Forbidden(refusal);
    if (this.#open.size >= MAX_SOCKETS) throw failure("EMFILE", `a sandbox can have ${MAX_SOCKETS} sockets open`);
    return connect({
      ...CONNECT_OPTIONS,
      host: socketHostOf(origin),
      port,
      lookup: checkedLookup(this.#rules, origin),
      allowHalfOpen: true,
      noDelay: true,
      keepAlive: true,
      keepAliveInitialDelay: KEEP_ALIVE_MS,
    });
  }

  #resume(open: Open): void {
    clearTimeout(open.retry);
    if (this.#guest.backlogBytes() < MAX_BACKLOG_BYTES) open.socket.resume();
    else open.retry = setTimeout(() => this.#resume(open), BACKLOG_RETRY_MS);
  }

  #tell(socket: number, event: "connect" | "more" | "end"): void {
    this.#guest.send({ type: "socket", socket, event });
  }

  #drop(id: number): void {
    const open = this.#open.get(id);
    this.#open.delete(id);
    clearTimeout(open?.retry);
    open?.socket.destroy();
  }
}
