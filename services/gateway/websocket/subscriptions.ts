import type { Address } from "../../../libs/protocol/address.ts";
import { DormouseError } from "../../../libs/protocol/errors.ts";
import { assertFollowable, eventsAfter } from "../events.ts";
import type { Gateway } from "../gateway.ts";
import { renderEvent, withField } from "../render.ts";
import type { FrameId } from "./frames.ts";
import type { Peer } from "./peer.ts";

const MAX_SUBSCRIPTIONS = 1000;

/** The sessions that one connection follows, by the id of the frame that asked. */
export class Subscriptions {
  readonly #gateway: Gateway;
  readonly #peer: Peer;
  readonly #running = new Map<FrameId, AbortController>();

  constructor(gateway: Gateway, peer: Peer) {
    this.#gateway = gateway;
    this.#peer = peer;
  }

  /** Resolves when the subscription ends. Its events come after `confirm`. */
  async follow(id: FrameId, address: Address, after: number, confirm: () => Promise<void>): Promise<void> {
    if (this.#running.has(id))
      throw new DormouseError("invalid_request", `the subscription ${JSON.stringify(id)} exists already`);
    if (this.#running.size >= MAX_SUBSCRIPTIONS)
      throw new DormouseError("limit_exceeded", `a connection may have ${MAX_SUBSCRIPTIONS} subscriptions`);
    const controller = new AbortController();
    this.#running.set(id, controller);
    try {
      await assertFollowable(this.#gateway, address, after);
      await confirm();
      for await (const event of eventsAfter(this.#gateway, address, after, controller.signal)) {
        await this.#peer.send(async () =>
          withField({ type: "event", id }, "event", await renderEvent(this.#gateway.store, address, event)),
        );
      }
    } finally {
      if (!controller.signal.aborted) this.#running.delete(id);
    }
  }

  unfollow(id: FrameId): void {
    this.#running.get(id)?.abort();
    this.#running.delete(id);
  }

  end(): void {
    for (const id of this.#running.keys()) this.unfollow(id);
  }
}
