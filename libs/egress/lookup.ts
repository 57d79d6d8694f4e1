import type { LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import type { LookupFunction } from "node:net";
import { Forbidden } from "./forbidden.ts";
import { type EgressRules, refuseAddress } from "./rules.ts";

export type Resolver = (hostname: string) => Promise<LookupAddress[]>;

const systemResolver: Resolver = (hostname) => lookup(hostname, { all: true });

/** A socket connects to the very addresses checked here, so a name that changes its answer gains nothing. */
export function checkedLookup(rules: EgressRules, origin: URL, resolve = systemResolver): LookupFunction {
  const allowedAddresses = async (hostname: string): Promise<LookupAddress[]> => {
    const addresses = await resolve(hostname);
    const refusals = addresses.map(({ address }) => refuseAddress(rules, origin, address));
    const allowed = addresses.filter((_, index) => refusals[index] === undefined);
    if (allowed.length === 0) throw new Forbidden(refusals[0]);
    return allowed;
  };
  return (hostname, _, callback) => {
    allowedAddresses(hostname).then(
      (addresses) => callback(null, addresses),
      (error) => callback(error, []),
    );
  };
}
