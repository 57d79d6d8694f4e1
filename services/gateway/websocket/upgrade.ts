import { IncomingMessage, type Server } from "node:http";
import type { Socket } from "node:net";
import { WebSocketServer } from "ws";
import { refusalOf } from "../../../libs/protocol/errors.ts";
import type { Identity } from "../auth.ts";
import type { Gateway } from "../gateway.ts";
import type { OpenRequests } from "../open-requests.ts";
import { refuseOnSocket } from "../problems.ts";
import { maxBodyBytes } from "../requests.ts";
import { Connection } from "./connection.ts";
import { Peer } from "./peer.ts";

export const WEBSOCKET_PATH = "/v1/ws";
const SUBPROTOCOL = "dormouse";
/** A browser can set no header but this one, and a key in the URL would end up in logs. */
const KEY_AS_SUBPROTOCOL = /(?:^|,)\s*key\.([\w-]+)/;
/** How long a stopping gateway waits for a peer to return its close. */
const FAREWELL_MS = 1000;

/**
 * Once a server takes upgrades, Node hands it every request that offers one, with the body unread. Java's client and
 * `curl --http2` offer HTTP/2 on each request, and those must stay plain requests.
 */
export class UpgradingOnlyWebSockets extends IncomingMessage {
  declare offersUpgrade: boolean;

  get upgrade(): boolean {
    return this.offersUpgrade && (this.url === WEBSOCKET_PATH || this.method === "CONNECT");
  }

  set upgrade(offered: boolean) {
    this.offersUpgrade = offered;
  }
}

function authorizationOf({ headers }: IncomingMessage): string | undefined {
  const key = KEY_AS_SUBPROTOCOL.exec(headers["sec-websocket-protocol"] ?? "")?.[1];
  return headers.authorization ?? (key && `Bearer ${Buffer.from(key, "base64url")}`);
}

export function acceptWebSockets(
  server: Server,
  gateway: Gateway,
  requests: OpenRequests,
  identify: (authorization: string | undefined) => Identity,
): void {
  const sockets = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: maxBodyBytes(gateway),
    // The default would send the first one back, which may be the key.
    handleProtocols: (offered) => offered.has(SUBPROTOCOL) && SUBPROTOCOL,
  });
  sockets.on("wsClientError", ({ message }, stream) => refuseOnSocket(stream, { code: "invalid_request", message }));

  server.on("upgrade", (request: IncomingMessage, stream: Socket, head: Buffer) => {
    stream.on("error", () => stream.destroy());
    let identity: Identity;
    try {
      identity = identify(authorizationOf(request));
      requests.open();
    } catch (error) {
      return refuseOnSocket(stream, refusalOf(error));
    }
    stream.once("close", requests.close);
    sockets.handleUpgrade(request, stream, head, (socket) => {
      const peer = new Peer(socket, stream, gateway.log);
      const connection = new Connection(gateway, requests, identity, peer);
      socket.on("message", (data: Buffer, isBinary) => void connection.take(data, isBinary));

      const hangUp = (): void => {
        if (gateway.stopping.aborted && peer.closed.aborted) setTimeout(() => socket.terminate(), FAREWELL_MS);
      };
      for (const signal of [gateway.stopping, peer.closed]) signal.addEventListener("abort", hangUp);
      socket.on("close", () => gateway.stopping.removeEventListener("abort", hangUp));
    });
  });
}
