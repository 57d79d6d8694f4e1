/** The parts of an agent's definition that say who runs and what is kept. */

import { z } from "zod";
import { addressOf } from "../protocol/address.ts";
import { firstRunOf } from "../protocol/cron.ts";
import type { Limits } from "../protocol/limits.ts";
import type { Manifest } from "../protocol/manifest.ts";
import { duration, label } from "../protocol/schemas.ts";

const MAX_WORKERS = 10_000;

const sessionIds = z.array(z.string());
const age = duration.refine((milliseconds) => milliseconds > 0, "expected a duration above 0").optional();

const prewarm = z.strictObject({
  cron: label,
  timezone: label.default("UTC"),
  sessions: sessionIds.default([]),
  codeSandboxes: z.int().nonnegative().default(0),
  for: duration.prefault("10m"),
});

export const lifecycle = z.strictObject({
  stateVersion: z.int().positive().optional(),
  migrate: z.enum(["function", "afresh"], 'expected a function, or "afresh"').optional(),
  keepAwake: z.union([z.boolean(), sessionIds], "expected true, or a list of sessions' ids").optional(),
  workers: z
    .strictObject({ max: z.int().min(0).max(MAX_WORKERS).optional(), sessions: sessionIds.default([]) })
    .optional(),
  prewarm: z.record(label, prewarm).optional(),
  retention: z.strictObject({ archiveAfter: age, deleteArtifactsAfter: age, deleteAfter: age }).optional(),
});

export function lifecycleOf(
  { stateVersion, keepAwake, workers, prewarm, retention }: z.infer<typeof lifecycle>,
  limits: Limits,
): Pick<Manifest, "stateVersion" | "keepAwake" | "workers" | "prewarm" | "retention"> {
  const plans = Object.entries(prewarm ?? {}).map(([name, { cron: expression, for: forMs, ...plan }]) => {
    firstRunOf({ expression, timezone: plan.timezone, overlap: "skip" }, Date.now());
    return { name, expression, forMs, ...plan };
  });
  const named = [Array.isArray(keepAwake) ? keepAwake : [], workers?.sessions ?? [], ...plans.map((it) => it.sessions)];
  for (const sessionId of named.flat()) addressOf({ tenant: "any", agent: "any", sessionId }, limits);
  return {
    stateVersion,
    keepAwake: keepAwake || undefined,
    workers,
    prewarm: prewarm && plans,
    retention: retention && {
      archiveAfterMs: retention.archiveAfter,
      deleteArtifactsAfterMs: retention.deleteArtifactsAfter,
      deleteAfterMs: retention.deleteAfter,
    },
  };
}
