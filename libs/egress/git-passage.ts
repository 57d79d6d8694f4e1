import { Transform } from "node:stream";
import { Mask } from "../host/mask.ts";
import type { GitHosts } from "./git.ts";
import { ProxyFailure } from "./proxy-failure.ts";
import type { Passage } from "./proxy-forward.ts";

/** Others could steer the request elsewhere (X-Original-URL) or get an echo past the mask (Range). */
const REQUEST_HEADERS = /^(accept|accept-language|content-encoding|content-type|git-protocol|pragma|user-agent)$/i;
/** Others could hold a credential of their own (Set-Cookie). */
const RESPONSE_HEADERS = /^(content-type|location|retry-after)$/i;

/** Adds the secret to one of git's requests, and keeps it out of the response. */
export function gitPassage(username: string, secret: { name: string; value: string }, hosts: GitHosts): Passage {
  const pair = `${username}:${secret.value}`;
  const mask = new Mask([secret.value, pair]);
  return {
    request: (headers) => [
      ...headers.filter(([name]) => REQUEST_HEADERS.test(name)),
      ["Accept-Encoding", "identity"],
      ["Authorization", `Basic ${Buffer.from(pair).toString("base64")}`],
    ],
    response(status, headers) {
      // Git would ask for a password, and hide the cause.
      if (status === 401) throw new ProxyFailure(403, `The git host did not accept the secret ${secret.name}.`);
      if (headers.some(([name, value]) => /^content-encoding$/i.test(name) && value !== "identity"))
        throw new ProxyFailure(502, "The git host compressed its response, so the secret cannot be masked in it.");
      const masked = mask.stream();
      const filter = new Transform({
        transform: (data, _, done) => done(null, masked(data, false)),
        flush: (done) => done(null, masked(undefined, true)),
      });
      return {
        headers: headers
          .filter(([name]) => RESPONSE_HEADERS.test(name))
          .map(([name, value]) => [
            name,
            /^location$/i.test(name) ? hosts.plainLocationOf(mask.text(value)) : mask.text(value),
          ]),
        filters: [filter],
      };
    },
  };
}
