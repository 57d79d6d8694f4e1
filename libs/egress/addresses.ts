import ipaddr from "ipaddr.js";

export type Address = ipaddr.IPv4 | ipaddr.IPv6;
export type Range = [base: Address, bits: number];

/** The IPv6 ranges that carry an IPv4 address, with the byte at which it starts. */
const EMBEDDINGS: [Range, number][] = [
  [ipaddr.parseCIDR("::ffff:0:0/96"), 12], // IPv4-mapped
  [ipaddr.parseCIDR("64:ff9b::/96"), 12], // NAT64
  [ipaddr.parseCIDR("2002::/16"), 2], // 6to4
];
const GLOBAL_IPV6 = ipaddr.parseCIDR("2000::/3");

export const inRange = (address: Address, range: Range): boolean =>
  address.kind() === range[0].kind() && address.match(range);

/** Takes IPv6 with or without brackets. */
export const parseAddress = (text: string): Address => ipaddr.parse(text.replace(/^\[|\]$/g, ""));

/** Where packets to the address end up: the IPv4 address that it carries, or else itself. */
export function destinationOf(address: Address): Address {
  const start = EMBEDDINGS.find(([range]) => inRange(address, range))?.[1];
  return start === undefined ? address : ipaddr.fromByteArray(address.toByteArray().slice(start, start + 4));
}

/** ipaddr.js says "unicast" of whatever it has no name for, which includes unassigned IPv6 space. */
export const isPublic = (address: Address): boolean =>
  address.range() === "unicast" && (address.kind() === "ipv4" || inRange(address, GLOBAL_IPV6));

export const bitsOf = (address: Address): number => (address.kind() === "ipv4" ? 32 : 128);

/** As it is written in a URL or a rule. */
export const hostTextOf = (address: Address): string => (address.kind() === "ipv4" ? `${address}` : `[${address}]`);
