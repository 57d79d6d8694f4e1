import type { LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import type { LookupFunction } from "node:net";
import { Forbidden } from "./forbidden.ts";
import { type EgressRules, refuseAddress } from "./rules.ts";

export type Resolver = (hostname: string) => Promise<LookupAddress[]>;

const systemResolver: Resolver = (hostname) => lookup(hostname, { all: true });

/** Those of the name's addresses that the rules allow. Throws if there are none. */
export async function allowedAddresses(
  rules: EgressRules,
  origin: URL,
  hostname: string,
  resolve = systemResolver,
): Promise<LookupAddress[]> {
  const addresses = await resolve(hostname);
  const refusals = addresses.map(({ address }) => refuseAddress(rules, origin, address));
  const allowed = addresses.filter((_, index) => refusals[index] === undefined);
  if (allowed.length === 0) throw new Forbidden(refusals[0]);
  return allowed;
}

/** As a socket's `lookup` option. */
export const lookupWith =
  (resolve: Resolver): LookupFunction =>
  (hostname, _, callback) => {
    resolve(hostname).then(
      (addresses) => callback(null, addresses),
      (error) => callback(error, []),
    );
  };

/** A socket connects to the very addresses checked here, so a name that changes its answer gains nothing. */
export const checkedLookup = (rules: EgressRules, origin: URL, resolve?: Resolver): LookupFunction =>
  lookupWith((hostname) => allowedAddresses(rules, origin, hostname, resolve));
