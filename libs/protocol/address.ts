import { DormouseError } from "./errors.ts";
import { assertWithin, type Limits } from "./limits.ts";

/**
 * `<tenant>.<agent>.<session id as base64url>`: what names a session in subjects, keys and maps.
 * No part of it needs escaping in any of them.
 */
export type Address = string;

export interface AddressParts {
  tenant: string;
  agent: string;
  sessionId: string;
}

/** The form of a tenant's or an agent's name. */
export const NAME = /^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$/;
export const NAME_RULE = "up to 64 letters, digits, - and _, starting with a letter or digit";

export function addressOf({ tenant, agent, sessionId }: AddressParts, limits: Limits): Address {
  if (!NAME.test(agent)) {
    throw new DormouseError(
      "unknown_agent",
      `${JSON.stringify(agent.slice(0, 80))} is not an agent's name: ${NAME_RULE}`,
    );
  }
  if (sessionId === "") throw new DormouseError("invalid_request", "session_id is empty");
  // Half a surrogate pair would be encoded as U+FFFD, and so name another id's session.
  if (!sessionId.isWellFormed()) throw new DormouseError("invalid_request", "session_id is not well-formed Unicode");
  const bytes = Buffer.from(sessionId);
  assertWithin("the size of session_id", bytes.length, "sessionIdBytes", limits);
  return `${tenant}.${agent}.${bytes.toString("base64url")}`;
}

export function partsOf(address: Address): AddressParts {
  const [tenant = "", agent = "", token = ""] = address.split(".");
  return { tenant, agent, sessionId: Buffer.from(token, "base64url").toString() };
}

/** Checks an address that came from outside. Each session has exactly one spelling. */
export function checkAddress(address: string, limits: Limits): AddressParts {
  const parts = partsOf(address);
  if (!NAME.test(parts.tenant)) throw new DormouseError("invalid_request", `a tenant's name is ${NAME_RULE}`);
  if (addressOf(parts, limits) !== address) {
    throw new DormouseError("invalid_request", "the session token is not UTF-8 text in base64url without padding");
  }
  return parts;
}

/** `<tenant>.<agent>`, which names an agent across tenants. */
export const agentPathOf = (address: Address): string => address.slice(0, address.lastIndexOf("."));

const DOT = 46;

/** FNV-1a over the three tokens, which is what `partition()` computes in a NATS subject mapping. */
export function partitionOf(address: Address, partitions: number): number {
  return hashTokens(address) % partitions;
}

export function hashTokens(text: string): number {
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) {
    const code = text.charCodeAt(i);
    if (code !== DOT) hash = Math.imul(hash ^ code, 0x01000193);
  }
  return hash >>> 0;
}

/** An address without its tenant: how one session names another, so that no message can cross tenants. */
export const PEER = /^[A-Za-z0-9][A-Za-z0-9_-]{0,63}\.[A-Za-z0-9_-]{1,2048}$/;
export const peerOf = (address: Address): string => address.slice(address.indexOf(".") + 1);
export const tenantOf = (address: Address): string => address.slice(0, address.indexOf("."));
export const resolvePeer = (own: Address, peer: string): Address => `${tenantOf(own)}.${peer}`;
