import { parseRoutes } from "../egress/routes.ts";
import type { TaskError } from "../protocol/api.ts";
import type { Manifest } from "../protocol/manifest.ts";
import type { TurnRules } from "../session/messages.ts";

type Budgets = Partial<Pick<TurnRules, "taskTokens" | "sessionTokens">>;

/** An agent can lower the fleet's budget and not raise it. Neither 0 nor nothing is a budget. */
const tighter = (own: number | undefined, fleet: number | undefined): number =>
  Math.min(own || Number.POSITIVE_INFINITY, fleet || Number.POSITIVE_INFINITY);

/** What the session core holds an agent's turns to. */
export function turnRulesOf(manifest: Manifest, fleet: Budgets = {}): TurnRules {
  const matches = parseRoutes(manifest.idempotent);
  return {
    isIdempotent: (method, url) => matches(method, new URL(url)),
    calls: manifest.calls,
    taskTokens: tighter(manifest.taskTokens, fleet.taskTokens),
    sessionTokens: tighter(manifest.sessionTokens, fleet.sessionTokens),
  };
}

export const turnTimeError = (turnTimeMs: number): TaskError => ({
  code: "limit_exceeded",
  name: "LimitError",
  message: `the turn ran for longer than the agent's limits.turnTime (${turnTimeMs} ms)`,
});
