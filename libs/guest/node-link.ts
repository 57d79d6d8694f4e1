import type { SideMessage, SocketEvent, ToGuest } from "../protocol/guest.ts";
import { notSet, type Secret } from "../protocol/store.ts";

/** The sandbox's dealings with its node that are no part of a turn's journal. */
export class NodeLink {
  readonly send: (message: SideMessage) => void;
  readonly sockets = new Map<number, (event: SocketEvent) => void>();
  readonly #masking = new Map<number, (data: Uint8Array) => void>();
  /** Undefined unless the agent has secrets, of either kind. */
  #granted: Secret[] | undefined;
  #lastId = 0;

  constructor(send: (message: SideMessage) => void) {
    this.send = send;
  }

  handle(message: Extract<ToGuest, { type: "socket" | "secrets" | "masked" }>): void {
    if (message.type === "socket") this.sockets.get(message.socket)?.(message);
    else if (message.type === "secrets") this.#granted = message.granted;
    else {
      this.#masking.get(message.id)?.(message.data);
      this.#masking.delete(message.id);
    }
  }

  nextId(): number {
    return ++this.#lastId;
  }

  secret(name: string): Secret {
    return this.#granted?.find((secret) => secret.name === name) ?? notSet(name);
  }

  /** Only the node knows every secret, and the first run must get what a replay will. */
  mask(data: Uint8Array): Uint8Array | Promise<Uint8Array> {
    if (!this.#granted) return data;
    const id = this.nextId();
    this.send({ type: "mask", id, data });
    return new Promise((resolve) => this.#masking.set(id, resolve));
  }
}
