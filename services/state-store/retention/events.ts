import { decided } from "../../../libs/platform/decisions.ts";
import { type Address, partsOf } from "../../../libs/protocol/address.ts";
import type { Parts } from "../parts.ts";

export function announce(parts: Parts, address: Address, type: string, reason: string, details: object): void {
  const { tenant, agent, sessionId } = partsOf(address);
  decided(parts, { type, reason, tenant, agent, session_id: sessionId, ...details });
}
