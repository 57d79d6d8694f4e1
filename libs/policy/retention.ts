/** What is deleted, and when to look again. All times are in milliseconds. */

import { isExpiry } from "../protocol/expiry.ts";
import type { Manifest } from "../protocol/manifest.ts";
import type { StoredRecord } from "../protocol/records.ts";
import type { SessionInfo } from "../protocol/store.ts";

export const NEVER = Number.POSITIVE_INFINITY;

/** Of the agent's current version. */
export type Rules = Pick<Manifest, "retention" | "keepAwake">;

export interface Timing {
  now: number;
  everyMs: number;
  graceMs: number;
}

export const deletesAnything = ({ retention }: Rules): boolean =>
  retention?.deleteAfterMs !== undefined || retention?.deleteArtifactsAfterMs !== undefined;

/** Tasks and signals are. Waking, sleeping, deploys and the expiry of artifacts are not. */
export const isActivity = (record: StoredRecord): boolean =>
  (record.type === "accepted" || record.type === "ended" || record.type === "signalled") && !isExpiry(record.key);

export interface Idleness extends Pick<SessionInfo, "updatedAt" | "unfinished" | "fault"> {
  sessionId: string;
  activeAt: number;
  hasSchedule: boolean;
}

export type Fate =
  | { erase: true; reason: "idle" }
  /** Only one that is kept past its time has a reason. With no `againAt`, a walk notices when to look again. */
  | { erase: false; reason?: "keep_awake" | "unfinished_tasks" | "schedule" | "faulty"; againAt?: number };

export function fateOf({ retention, keepAwake }: Rules, session: Idleness, { now, everyMs }: Timing): Fate {
  const { sessionId, activeAt, updatedAt } = session;
  const dueAt = activeAt + (retention?.deleteAfterMs ?? NEVER);
  // A walk goes by the last commit, which upkeep may have put well after the last activity.
  if (dueAt > now)
    return { erase: false, againAt: dueAt < NEVER && updatedAt - activeAt > everyMs ? dueAt : undefined };
  if (keepAwake === true || keepAwake?.includes(sessionId)) return { erase: false, reason: "keep_awake" };
  if (session.unfinished > 0) return { erase: false, reason: "unfinished_tasks" };
  if (session.hasSchedule) return { erase: false, reason: "schedule" };
  if (session.fault) return { erase: false, reason: "faulty" };
  return { erase: true, reason: "idle" };
}

/** What a walk over an agent's sessions must read of one. `since` is when the last walk under the same rules began, or 0. */
export function reviewsFor(
  rules: Rules,
  session: Omit<Idleness, "activeAt">,
  since: number,
  timing: Timing,
): { idleness: boolean; files: boolean } {
  const { deleteAfterMs = NEVER, deleteArtifactsAfterMs = NEVER } = rules.retention ?? {};
  const { updatedAt } = session;
  const changed = updatedAt >= since;
  const { erase, reason } = fateOf(rules, { ...session, activeAt: updatedAt }, timing);
  // One that is kept past its time is read once, to say why.
  const justFellDue = reason !== undefined && updatedAt + deleteAfterMs >= since;
  return {
    idleness: deleteAfterMs < NEVER && (changed || erase || justFellDue),
    // New packs get a review of their own within two graces, which is soon enough for a longer age.
    files: deleteArtifactsAfterMs < NEVER && (since === 0 || (changed && deleteArtifactsAfterMs < 2 * timing.graceMs)),
  };
}

export interface Artifact {
  path: string;
  madeAt: number;
  packs: string[];
  inManifest: boolean;
}

/** What a session's whole journal says of its files. */
export interface FileHistory {
  /** The packs of every file that it has ever had, artifacts aside. */
  named: Set<string>;
  artifacts: Artifact[];
  /** At `at`, the artifacts made before `before` were declared expired. Oldest first. */
  expiries: { at: number; before: number }[];
}

export interface FilePlan {
  /** The task to send: the artifacts made before `before` expire, and these leave the manifest. */
  expire?: { before: number; paths: string[] };
  /** The packs that must stay. Any other may go once it is older than the grace. */
  kept: Set<string>;
  againAt: number;
}

export function planFiles({ retention }: Rules, history: FileHistory, { now, graceMs }: Timing): FilePlan {
  const age = retention?.deleteArtifactsAfterMs ?? NEVER;
  const plan: FilePlan = { kept: new Set(history.named), againAt: NEVER };
  for (const { path, madeAt, packs, inManifest } of history.artifacts) {
    const expiry = inManifest ? undefined : history.expiries.find(({ before }) => madeAt < before);
    // A rewind or a fork that was prepared just before the expiry still names it.
    const nextAt = expiry ? expiry.at + graceMs : madeAt + age + 1;
    if (expiry && nextAt <= now) continue;
    for (const pack of packs) plan.kept.add(pack);
    if (nextAt > now) plan.againAt = Math.min(plan.againAt, nextAt);
    else {
      plan.expire ??= { before: now - age, paths: [] };
      if (inManifest) plan.expire.paths.push(path);
    }
  }
  return plan;
}
