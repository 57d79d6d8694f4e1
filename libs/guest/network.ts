import net from "node:net";
import type { ConnectionOptions, TLSSocket } from "node:tls";
import { agentRequire } from "./environment.ts";
import type { Owner } from "./owner.ts";
import { ChannelSocket, connectArguments } from "./socket.ts";

/** Stands in for `node:net` and `node:tls`. `ownerNow` gives whose a socket would be, if one may be opened. */
export function networkModules(ownerNow: () => Owner | undefined): Record<string, () => unknown> {
  class Socket extends ChannelSocket {
    protected ownerNow = ownerNow;
  }

  function connect(...args: unknown[]): Socket {
    const [options] = connectArguments(args);
    return new Socket(options).setTimeout(options.timeout ?? 0).connect(...args);
  }

  // Loaded on first use: it would slow the start of every sandbox.
  const realTls = (): typeof import("node:tls") => agentRequire("tls") as typeof import("node:tls");

  function connectSecurely(...args: unknown[]): TLSSocket {
    const [{ timeout, ...options }, listener] = connectArguments(args);
    const given = (options as ConnectionOptions).socket;
    const socket = (given as Socket | undefined) ?? connect(options);
    const wrap = (): TLSSocket => realTls().connect({ ...options, socket } as ConnectionOptions, listener);
    const secure = ownerNow()?.enter(wrap) ?? wrap();
    // Node passes these on only from a socket of its own.
    if (!given) socket.once("connect", () => secure.emit("connect"));
    return timeout ? secure.setTimeout(timeout) : secure;
  }

  let plain: object | undefined;
  let secure: object | undefined;
  return {
    net: () => (plain ??= { ...net, Socket, Stream: Socket, connect, createConnection: connect }),
    tls: () => (secure ??= overlay(realTls(), { connect: connectSecurely })),
  };
}

/** Leaves getters unread: that of `rootCertificates` is slow. */
const overlay = (module: object, changes: object): object =>
  Object.defineProperties(
    {},
    { ...Object.getOwnPropertyDescriptors(module), ...Object.getOwnPropertyDescriptors(changes) },
  );
