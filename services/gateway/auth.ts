import { DormouseError } from "../../libs/protocol/errors.ts";
import { digestOf } from "../../libs/protocol/task-key.ts";

const BEARER = /^Bearer +(\S+)$/i;

/** Gives a function from an `Authorization` header to its tenant. */
export function authenticator(apiKeys: Map<string, string>): (header: string | undefined) => string {
  if (apiKeys.size === 0) {
    throw new DormouseError(
      "invalid_config",
      "the gateway needs an API key: set DORMOUSE_API_KEY or DORMOUSE_API_KEYS",
    );
  }
  // Looked up by hash, so the time that a look-up takes says nothing about any key.
  const tenants = new Map([...apiKeys].map(([key, tenant]) => [digestOf(key), tenant]));
  return (header) => {
    const key = header && BEARER.exec(header)?.[1];
    if (!key) throw new DormouseError("unauthorized", "the request has no API key: send `Authorization: Bearer <key>`");
    const tenant = tenants.get(digestOf(key));
    if (tenant) return tenant;
    throw new DormouseError("unauthorized", "the API key is not valid");
  };
}
