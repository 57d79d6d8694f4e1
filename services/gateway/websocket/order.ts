import { isUnavailable } from "../../../libs/bus/retry.ts";
import type { Address } from "../../../libs/protocol/address.ts";
import { DormouseError } from "../../../libs/protocol/errors.ts";

/** Sends to a session only once it has the message before: one that is published again could be overtaken. */
export class Order {
  readonly #latest = new Map<Address, Promise<unknown>>();

  async inTurn<Result>(address: Address, send: () => Promise<Result>): Promise<Result> {
    const afterFailure = (error: unknown): Promise<Result> => {
      if (!isUnavailable(error)) return send();
      throw new DormouseError("unavailable", "not sent, since an earlier frame to this session was not confirmed");
    };
    const sent = this.#latest.get(address)?.then(send, afterFailure) ?? send();
    this.#latest.set(address, sent);
    try {
      return await sent;
    } finally {
      if (this.#latest.get(address) === sent) this.#latest.delete(address);
    }
  }
}
