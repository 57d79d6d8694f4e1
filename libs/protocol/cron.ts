import { Cron as Pattern } from "croner";
import { DormouseError, messageOf } from "./errors.ts";

export const OVERLAP_POLICIES = ["skip", "queue", "interrupt"] as const;

export interface Cron {
  expression: string;
  timezone: string;
  /** What a run does when the one before it has not ended. */
  overlap: (typeof OVERLAP_POLICIES)[number];
}

/** The first run after a time; undefined if there is none, or the expression is not valid. */
export function nextRunOf(cron: Cron, after: number): number | undefined {
  try {
    return firstRunOf(cron, after);
  } catch {
    return undefined;
  }
}

/** Throws an error that names what is wrong with the expression or the time zone. */
export function firstRunOf({ expression, timezone }: Cron, after: number): number {
  let next: Date | null;
  try {
    new Intl.DateTimeFormat("en", { timeZone: timezone });
    next = new Pattern(expression, { timezone }).nextRun(new Date(after));
  } catch (error) {
    throw new DormouseError(
      "invalid_request",
      `the cron ${JSON.stringify(expression)} is not valid: ${messageOf(error)}`,
    );
  }
  if (next) return next.getTime();
  throw new DormouseError("invalid_request", `the cron ${JSON.stringify(expression)} never runs`);
}
