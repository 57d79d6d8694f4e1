import { DormouseError } from "../protocol/errors.ts";

/** The `host:port` of an entry in an agent's `egress` or `idempotent` list. */
export interface HostPattern {
  /** As a URL spells it: lower case, punycode, IPv6 in brackets. It may start with `*.`. */
  host: string;
  /** Without one, 80 and 443. */
  port: number | undefined;
}

const PATTERN = /^(?<wildcard>\*\.)?(?<host>\[[\da-f:.]+\]|[\p{L}\p{M}\p{N}_.-]+)(?::(?<port>[1-9]\d{0,4}))?$/iu;

export const isAddress = (host: string): boolean => /^(\[.*\]|\d+\.\d+\.\d+\.\d+)$/.test(host);

export const hostOf = (url: URL): string => url.hostname.replace(/\.$/, "");

/** As a socket takes it: IPv6 has no brackets. */
export const socketHostOf = (url: URL): string => hostOf(url).replace(/^\[|\]$/g, "");

export const portOf = (url: URL): number => Number(url.port || (url.protocol === "https:" ? 443 : 80));

export const authorityOf = (url: URL): string => `${hostOf(url)}:${portOf(url)}`;

export function parseHostPattern(text: string): HostPattern | undefined {
  const { wildcard = "", host: typed, port } = PATTERN.exec(text)?.groups ?? {};
  if (typed === undefined || Number(port) > 65_535 || !URL.canParse(`http://${typed}`)) return undefined;
  const host = hostOf(new URL(`http://${typed}`));
  if (host.split(".").includes("")) return undefined;
  // A URL reads "10.1" and "010.0.0.1" as addresses that their writer hardly meant.
  if (isAddress(host) && (wildcard || (!host.startsWith("[") && host !== typed))) return undefined;
  return { host: wildcard + host, port: port === undefined ? undefined : Number(port) };
}

/** One `host:port` as a URL, since the rules read URLs. The scheme means nothing to them. */
export function parseAuthority(text: string): URL | undefined {
  const { host, port } = parseHostPattern(text) ?? {};
  return host && port && !host.startsWith("*") ? new URL(`http://${host}:${port}`) : undefined;
}

export const matchesPort = (listed: number | undefined, port: number): boolean =>
  listed === undefined ? port === 80 || port === 443 : listed === port;

/** `*.example.com` matches names at any depth below example.com, but not example.com. */
export const matchesHost = (pattern: HostPattern, host: string, port: number): boolean =>
  matchesPort(pattern.port, port) &&
  (pattern.host.startsWith("*.") ? host.endsWith(pattern.host.slice(1)) : host === pattern.host);

/** Tells whether a URL is at one of these hosts. `list` names them in an error. */
export function parseHosts(list: string, entries: string[]): (url: URL) => boolean {
  const patterns = entries.map((entry) => {
    const pattern = parseHostPattern(entry);
    if (pattern && pattern.host !== "public") return pattern;
    const forms = 'a host ("api.example.com"), a wildcard or an address, each with an optional ":port"';
    throw new DormouseError("invalid_agent", `The ${list} entry ${JSON.stringify(entry)} is not ${forms}`);
  });
  return (url) => patterns.some((pattern) => matchesHost(pattern, hostOf(url), portOf(url)));
}
