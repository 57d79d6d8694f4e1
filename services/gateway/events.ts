import { type Address, agentPathOf } from "../../libs/protocol/address.ts";
import { DormouseError } from "../../libs/protocol/errors.ts";
import { type EventParts, eventOf } from "../../libs/session/public.ts";
import { follow } from "./follow.ts";
import type { Gateway } from "./gateway.ts";

/** The session need not exist yet, but its agent must, and so must the event to resume after. */
export async function assertFollowable({ agents, store }: Gateway, address: Address, after: number): Promise<void> {
  await agents.get(agentPathOf(address));
  if (after > 0 && after > (await store.read({ address, after: Number.MAX_SAFE_INTEGER })).head) {
    throw new DormouseError("invalid_request", `the session has had no event ${after}`);
  }
}

/** Until the signal aborts. A slow reader holds up only its own loop: what it has not read stays in the journal. */
export async function* eventsAfter(
  gateway: Gateway,
  address: Address,
  after: number,
  signal: AbortSignal,
): AsyncGenerator<EventParts> {
  for await (const entry of follow(gateway, address, after, signal)) {
    for (const [index, record] of entry.records.entries()) {
      if (signal.aborted) return;
      const position = entry.after + index + 1;
      const event = position > after && eventOf(address, position, entry.at, record);
      if (event) yield event;
    }
  }
}
