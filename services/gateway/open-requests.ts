import { DormouseError } from "../../libs/protocol/errors.ts";
import type { Gateway } from "./gateway.ts";

/** Counts what the gateway is at work on, whichever protocol it came by. */
export class OpenRequests {
  count = 0;
  readonly #gateway: Gateway;

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  /** Throws if the gateway can take no more. */
  open(): void {
    const { config, submissions, stopping } = this.#gateway;
    if (submissions.partitions === 0)
      throw new DormouseError("unavailable", "the gateway is waiting for a state-store");
    if (stopping.aborted) throw new DormouseError("unavailable", "this gateway is stopping");
    if (this.count >= config.maxOpenRequests) {
      throw new DormouseError("unavailable", `the gateway is at its limit maxOpenRequests (${config.maxOpenRequests})`);
    }
    this.count++;
  }

  readonly close = (): void => void this.count--;
}
