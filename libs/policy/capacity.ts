import type { Shortage } from "../protocol/fleet.ts";

/** With sessions that take less than this share of its memory, a node is not what fills it. */
const SLIGHT = 0.1;

export interface NodeLoad {
  /** Sessions that are waking, or have work. */
  working: number;
  /** Idle sessions that may not be hibernated. The other idle ones give way, so they do not count. */
  kept: number;
  maxSessions: number;
  isNearlyFull: boolean;
  /** The share of the node's memory that its sessions are thought to take. */
  sessionsShare(): number;
}

/**
 * Why a node can wake no more sessions, if it cannot. One whose memory is taken by other programs could never free
 * it, so it goes on with one session at a time.
 */
export function shortageOf({
  working,
  kept,
  maxSessions,
  isNearlyFull,
  sessionsShare,
}: NodeLoad): Shortage | undefined {
  if (working + kept >= maxSessions) return "sessions";
  return isNearlyFull && (working > 0 || sessionsShare() > SLIGHT) ? "memory" : undefined;
}
