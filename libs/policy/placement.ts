import { type Address, hashTokens } from "../protocol/address.ts";

/** The finaliser of MurmurHash3: FNV alone leaves similar names too close together. */
function mix(value: number): number {
  const a = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const b = Math.imul(a ^ (a >>> 13), 0xc2b2ae35);
  return (b ^ (b >>> 16)) >>> 0;
}

/**
 * Rendezvous hashing: a session wakes on the node where it last was, every scheduler agrees without
 * storing anything, and a node that joins or leaves moves only its own share.
 */
export function nodeFor(address: Address, nodes: readonly string[]): string | undefined {
  if (nodes.length <= 1) return nodes[0];
  const session = mix(hashTokens(address));
  let best: string | undefined;
  let bestScore = -1;
  for (const node of nodes) {
    const score = mix(session ^ hashTokens(node));
    if (score > bestScore) [best, bestScore] = [node, score];
  }
  return best;
}
