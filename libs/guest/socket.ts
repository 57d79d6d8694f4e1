import { Duplex } from "node:stream";
import { MAX_NAME_LENGTH, MAX_SOCKET_WRITE_BYTES, type SocketEvent } from "../protocol/guest.ts";
import { outside } from "./current.ts";
import { currentStep, type Owner } from "./owner.ts";
import { real } from "./real.ts";

type Done = (error?: Error | null) => void;

export interface ConnectOptions {
  host?: string;
  port?: number | string;
  path?: string;
  timeout?: number;
  allowHalfOpen?: boolean;
  signal?: AbortSignal;
}

const refusal = (message: string): Error => Object.assign(new Error(message), { code: "EACCES" });

/** Reads `(options)`, `(port, host?)` or `(path)`, each followed by more options and a listener or not. */
export function connectArguments(args: unknown[]): [ConnectOptions, (() => void) | undefined] {
  const [first, second] = args;
  const host = typeof second === "string" ? second : undefined;
  const named = typeof first === "object" ? {} : Number(first) >= 0 ? { port: first, host } : { path: first };
  const options = Object.assign(named, ...args.filter((arg) => typeof arg === "object"));
  return [options, args.find((arg): arg is () => void => typeof arg === "function")];
}

/** `net.Socket` over the sandbox's channel. When its owner ends it goes silent, as a turn's timers do. */
export abstract class ChannelSocket extends Duplex {
  connecting = false;
  pending = true;
  remoteAddress: string | undefined;
  remotePort: number | undefined;
  bytesRead = 0;
  bytesWritten = 0;
  timeout: number | undefined;
  #connection: { owner: Owner; id: number; forget(): void } | undefined;
  /** Waits for the connection, or for the node to take the last write. */
  #next: (() => void) | undefined;
  #owesMore = false;
  #idle: NodeJS.Timeout | undefined;

  constructor({ allowHalfOpen = false, signal }: ConnectOptions = {}) {
    super({ allowHalfOpen, signal });
  }

  protected abstract ownerNow(): Owner | undefined;

  get readyState(): string {
    if (this.connecting) return "opening";
    return this.readable ? (this.writable ? "open" : "readOnly") : this.writable ? "writeOnly" : "closed";
  }

  connect(...args: unknown[]): this {
    const [{ host, port, path }, listener] = connectArguments(args);
    const target = { host: String(host || "localhost"), port: Number(port) };
    const owner = this.ownerNow();
    if (!owner || owner.closed) {
      return this.destroy(refusal("a socket can be opened only inside ctx.step, because a replay cannot repeat it"));
    }
    if (path) return this.destroy(refusal("a sandbox can connect to a host and a port, not to a path"));
    if (
      !Number.isInteger(target.port) ||
      target.port < 0 ||
      target.port > 65_535 ||
      target.host.length > MAX_NAME_LENGTH
    ) {
      throw new RangeError(`${target.host}:${port} is not a host and a port`);
    }
    if (this.#connection || this.destroyed) throw new Error("a socket connects once: make a new one");
    if (listener) this.once("connect", listener);
    const { link, turn } = owner;
    const id = link.nextId();
    this.#connection = { owner, id, forget: owner.onClose(() => this.#release()) };
    Object.assign(this, { connecting: true, remoteAddress: target.host, remotePort: target.port });
    link.sockets.set(id, (event) => owner.notify(() => this.#receive(event)));
    link.send({ type: "socket", socket: id, command: "connect", turn, ...target });
    return this;
  }

  setTimeout(timeout: number, listener?: () => void): this {
    this.timeout = timeout;
    real.clearTimeout(this.#idle);
    const expire = (): void => this.#connection?.owner.notify(() => this.emit("timeout"));
    this.#idle = timeout > 0 && !this.destroyed ? outside(() => real.setTimeout(expire, timeout)) : undefined;
    if (listener) this[timeout > 0 ? "once" : "off"]("timeout", listener);
    return this;
  }

  // The node's socket has no delay and is kept alive, and nothing but its owner keeps this one open.
  setNoDelay = (): this => this;
  setKeepAlive = (): this => this;
  ref = (): this => this;
  unref = (): this => this;
  address = (): object => ({});
  resetAndDestroy = (): this => this.destroy();
  destroySoon = (): this => this.end(() => this.destroy());

  /** A resource that other steps keep open must not carry on the work of one that was cancelled. */
  override write(...args: unknown[]): boolean {
    const live = this.#connection?.owner.closed === false;
    if (live && currentStep()?.cutOff) this.destroy(refusal("a step whose turn has ended wrote to the socket"));
    return Reflect.apply(super.write, this, args);
  }

  override _read(): void {
    if (this.#owesMore) this.#command({ command: "more" });
    this.#owesMore = false;
  }

  override _writev(chunks: { chunk: Buffer }[], done: Done): void {
    // A copy, since the channel sends it later.
    const data = Buffer.concat(chunks.map(({ chunk }) => chunk));
    const writeFrom = (offset: number): void => {
      if (offset >= data.length) {
        done();
        return;
      }
      const piece = data.subarray(offset, offset + MAX_SOCKET_WRITE_BYTES);
      this.bytesWritten += piece.length;
      this.#next = () => writeFrom(offset + piece.length);
      this.#command({ command: "write", data: piece });
    };
    this.#whenConnected(() => writeFrom(0));
  }

  override _final(done: Done): void {
    this.#whenConnected(() => {
      this.#command({ command: "end" });
      done();
    });
  }

  override _destroy(error: Error | null, done: Done): void {
    this.connecting = false;
    this.#release();
    // Its last events are its owner's too, whoever destroyed it.
    if (this.#connection) this.#connection.owner.enter(() => done(error));
    else done(error);
  }

  #whenConnected(action: () => void): void {
    if (this.pending) this.#next = action;
    else action();
  }

  #receive(message: SocketEvent): void {
    this.#idle?.refresh();
    if (message.event === "error") {
      this.destroy(Object.assign(new Error(message.message), { code: message.code }));
    } else if (message.event === "data") {
      this.bytesRead += message.data.length;
      this.#owesMore = true;
      if (this.push(Buffer.from(message.data))) this._read();
    } else if (message.event === "end") {
      this.push(null);
      this.read(0);
    } else {
      const next = this.#next;
      Object.assign(this, { connecting: false, pending: false });
      this.#next = undefined;
      next?.();
      if (message.event === "connect") for (const event of ["connect", "ready"]) this.emit(event);
    }
  }

  #command(command: { command: "more" | "end" | "close" } | { command: "write"; data: Uint8Array }): void {
    if (!this.#connection) return;
    const { owner, id } = this.#connection;
    if (owner.link.sockets.has(id)) owner.link.send({ type: "socket", socket: id, ...command });
  }

  #release(): void {
    real.clearTimeout(this.#idle);
    this.#command({ command: "close" });
    this.#connection?.owner.link.sockets.delete(this.#connection.id);
    this.#connection?.forget();
  }
}
