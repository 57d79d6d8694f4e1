import { DormouseError } from "../protocol/errors.ts";
import { bitsOf, destinationOf, hostTextOf, inRange, isPublic, parseAddress, type Range } from "./addresses.ts";
import { type HostPattern, hostOf, isAddress, matchesHost, matchesPort, parseHostPattern, portOf } from "./hosts.ts";

/**
 * A name is looked up only if `names` or `publicPorts` allows it, since a look-up is itself a message to the outside.
 * An address that is not public needs a place in `ranges` as well, whatever name led to it.
 */
export interface EgressRules {
  /** The key of the agent's definition that they came from. */
  list: "egress" | "connect" | "codeSandbox.egress";
  names: HostPattern[];
  ranges: { range: Range; port: number | undefined }[];
  publicPorts: (number | undefined)[];
}

const LOOPBACK = ["127.0.0.1", "::1"];
const FORMS =
  'a host ("api.example.com"), a wildcard ("*.example.com"), an address ("10.0.0.5", "[fd00::5]"), ' +
  'a range ("10.0.0.0/8", "[fd00::]/8") or "public", each with an optional ":port"';

export function parseEgress(entries: string[], list: EgressRules["list"] = "egress"): EgressRules {
  const rules: EgressRules = { list, names: [], ranges: [], publicPorts: [] };
  for (const entry of entries)
    if (!addRule(rules, entry))
      throw new DormouseError("invalid_agent", `The ${list} entry ${JSON.stringify(entry)} is not ${FORMS}`);
  return rules;
}

export function parseConnect(entries: string[]): EgressRules {
  const portless = entries.find((entry) => !/:\d+$/.test(entry));
  if (portless === undefined) return parseEgress(entries, "connect");
  const message = `The connect entry ${JSON.stringify(portless)} needs a port, as in "db.example.com:5432"`;
  throw new DormouseError("invalid_agent", message);
}

function addRule(rules: EgressRules, entry: string): boolean {
  const [, base, bits, portSuffix = ""] = /^([^/]+)\/(\d{1,3})(:\d+)?$/.exec(entry) ?? [];
  // Before a slash, IPv6 is unambiguous without its brackets.
  const pattern = parseHostPattern(base === undefined ? entry : base.replace(/^[^[]*:.*/, "[$&]") + portSuffix);
  if (!pattern) return false;
  const { host, port } = pattern;
  if (isAddress(host)) {
    const range = rangeOf(host, bits);
    if (range) rules.ranges.push({ range, port });
    return range !== undefined;
  }
  if (bits !== undefined) return false;
  if (host === "public") rules.publicPorts.push(port);
  else if (host === "localhost") rules.ranges.push(...LOOPBACK.map((address) => ({ range: only(address), port })));
  else rules.names.push(pattern);
  return true;
}

function only(address: string): Range {
  const destination = destinationOf(parseAddress(address));
  return [destination, bitsOf(destination)];
}

function rangeOf(host: string, bits: string | undefined): Range | undefined {
  if (bits === undefined) return only(host);
  const address = parseAddress(host);
  // A range of embedded addresses would match nothing, as they are judged as IPv4.
  return destinationOf(address) === address && Number(bits) <= bitsOf(address) ? [address, Number(bits)] : undefined;
}

/** Why a request to `url` is refused before any look-up, if it is. */
export function refuseUrl(rules: EgressRules, url: URL): string | undefined {
  const host = hostOf(url);
  const port = portOf(url);
  if (allowsHost(rules, host, port)) return undefined;
  const rule = ruleFor(rules, isAddress(host) ? destinationText(host) : host, port);
  return `The agent may not reach ${host}:${port}. To allow it, add ${rule} to its ${rules.list} list.`;
}

/** Why the name in `url`, which `refuseUrl` let pass, may not be reached at `address`, if it may not. */
export function refuseAddress(rules: EgressRules, url: URL, address: string): string | undefined {
  const port = portOf(url);
  if (isListed(rules, address, port)) return undefined;
  if (hostOf(url) !== "localhost" && isPublic(destinationOf(parseAddress(address)))) return undefined;
  const destination = destinationText(address);
  return (
    `The agent may not reach ${hostOf(url)}:${port}: it resolves to ${destination}, which is reached only when listed. ` +
    `To allow it, add ${ruleFor(rules, destination, port)} to its ${rules.list} list.`
  );
}

export const allowsPublic = (rules: EgressRules, port: number): boolean =>
  rules.publicPorts.some((listed) => matchesPort(listed, port));

function allowsHost(rules: EgressRules, host: string, port: number): boolean {
  if (host === "localhost") return LOOPBACK.some((address) => isListed(rules, address, port));
  const publicPort = allowsPublic(rules, port);
  if (!isAddress(host)) return publicPort || rules.names.some((name) => matchesHost(name, host, port));
  return isListed(rules, host, port) || (publicPort && isPublic(destinationOf(parseAddress(host))));
}

function isListed(rules: EgressRules, address: string, port: number): boolean {
  const destination = destinationOf(parseAddress(address));
  return rules.ranges.some((rule) => matchesPort(rule.port, port) && inRange(destination, rule.range));
}

const destinationText = (address: string): string => hostTextOf(destinationOf(parseAddress(address)));

const ruleFor = ({ list }: EgressRules, host: string, port: number): string =>
  list !== "connect" && matchesPort(undefined, port) ? `"${host}"` : `"${host}:${port}"`;
