import { DormouseError } from "../../libs/protocol/errors.ts";
import { digestOf } from "../../libs/protocol/task-key.ts";

const BEARER = /^Bearer +(\S+)$/i;

const FINGERPRINT_LENGTH = 8;

export interface Identity {
  tenant: string;
  /** `key:` and the start of the key's hash. */
  sender: string;
}

/** Gives a function from an `Authorization` header to whose it is. */
export function authenticator(apiKeys: Map<string, string>): (header: string | undefined) => Identity {
  if (apiKeys.size === 0) {
    throw new DormouseError(
      "invalid_config",
      "the gateway needs an API key: set DORMOUSE_API_KEY or DORMOUSE_API_KEYS",
    );
  }
  // Looked up by hash, so the time that a look-up takes says nothing about any key.
  const identities = new Map<string, Identity>();
  for (const [key, tenant] of apiKeys) {
    const digest = digestOf(key);
    identities.set(digest, { tenant, sender: `key:${digest.slice(0, FINGERPRINT_LENGTH)}` });
  }
  return (header) => {
    const key = header && BEARER.exec(header)?.[1];
    if (!key) throw new DormouseError("unauthorized", "the request has no API key: send `Authorization: Bearer <key>`");
    const identity = identities.get(digestOf(key));
    if (identity) return identity;
    throw new DormouseError("unauthorized", "the API key is not valid");
  };
}
