import type { TaskError } from "../protocol/api.ts";
import type { TurnMessage } from "../protocol/guest.ts";
import { type Limits, overLimit } from "../protocol/limits.ts";
import type { Fold } from "./fold.ts";
import type { TurnRules } from "./messages.ts";
import type { TurnFold } from "./turn-fold.ts";

/** Differences are compacted well before they reach this multiple of the state's limit. */
const STATE_PARTS_FACTOR = 3;

const limitError = (what: string, name: keyof Limits, limits: Limits): TaskError => ({
  code: "limit_exceeded",
  name: "LimitError",
  message: overLimit(what, name, limits[name]),
});

export const budgetError = (setting: string, tokens: number): TaskError => ({
  code: "budget_exceeded",
  name: "BudgetError",
  message: `the budget ${setting} (${tokens} tokens) is used up`,
});

/** The sandbox checks these limits too, with better messages; it is not trusted to. */
export function oversized(message: TurnMessage, fold: Fold, limits: Limits): TaskError | undefined {
  const value =
    message.type === "fetch"
      ? message.request.body
      : message.type === "end"
        ? message.output
        : (message as { data?: Uint8Array }).data;
  const limit = message.type === "marked" ? "stateBytes" : "valueBytes";
  if (value && value.length > limits[limit]) return limitError("a value", limit, limits);
  if (message.type !== "end") return undefined;
  const parts = message.whole?.length ?? fold.stateBytes + (message.change?.length ?? 0);
  return parts > limits.stateBytes * STATE_PARTS_FACTOR ? limitError("the state", "stateBytes", limits) : undefined;
}

export function overgrown({ effectCount, bytes }: TurnFold, limits: Limits): TaskError | undefined {
  if (effectCount > limits.turnEffects) return limitError("the number of effects", "turnEffects", limits);
  return bytes > limits.turnBytes ? limitError("the turn's journal", "turnBytes", limits) : undefined;
}

export function noRoomForSchedule(name: string, bytes: number, fold: Fold, limits: Limits): TaskError | undefined {
  const old = fold.schedules.get(name);
  if (!old && fold.schedules.size >= limits.schedules)
    return limitError("the number of schedules", "schedules", limits);
  const total = fold.scheduleBytes - (old?.data.length ?? 0) + bytes;
  return total > limits.inboxBytes ? limitError("the size of the schedules' inputs", "inboxBytes", limits) : undefined;
}

/** Checked before each model call, so a budget is overrun by no more than the calls in flight. */
export function overBudget({ turn, tokens }: Fold, { taskTokens, sessionTokens }: TurnRules): TaskError | undefined {
  const used = (turn?.usage?.input_tokens ?? 0) + (turn?.usage?.output_tokens ?? 0);
  if (used >= taskTokens) return budgetError("taskTokens", taskTokens);
  return tokens >= sessionTokens ? budgetError("sessionTokens", sessionTokens) : undefined;
}
