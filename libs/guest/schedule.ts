import { type Cron, firstRunOf, OVERLAP_POLICIES } from "../protocol/cron.ts";
import type { Context, CronOptions } from "../sdk/context.ts";
import { checkLabel, timeOf } from "./ask.ts";
import type { Strand } from "./strand.ts";
import { encodeWithin } from "./values.ts";

type When = Parameters<Context<unknown>["schedule"]>[1];

/** A duration has one space at most, and a cron expression more, unless it is a nickname such as `@daily`. */
const CRON_TEXT = /^@|\s\S+\s/;

function cronOf(when: When): Cron | undefined {
  if (typeof when === "string" && CRON_TEXT.test(when)) return cronOf({ cron: when });
  if (typeof when !== "object" || when instanceof Date) return undefined;
  const { cron: expression, timezone = "UTC", overlap = "skip" } = when as CronOptions;
  checkLabel("a cron expression", expression);
  checkLabel("a time zone", timezone);
  if (!OVERLAP_POLICIES.includes(overlap)) throw new TypeError(`overlap is one of ${OVERLAP_POLICIES.join(", ")}`);
  return { expression, timezone, overlap };
}

/** `ctx.schedule`. */
export function schedule(strand: Strand, name: string, when: When, input: unknown): void {
  const { timeline, scope } = strand;
  checkLabel("a schedule's name", name);
  const cron = cronOf(when);
  const at = cron ? firstRunOf(cron, strand.now()) : timeOf(strand, when as Exclude<When, CronOptions>);
  const data = encodeWithin(input, "the schedule's input", timeline.limits);
  timeline.countEffect();
  timeline.output({ type: "scheduled", scope, name, at, cron, data }, strand);
}

/** `ctx.unschedule`. */
export function unschedule(strand: Strand, name: string): void {
  checkLabel("a schedule's name", name);
  strand.timeline.countEffect();
  strand.timeline.output({ type: "unscheduled", scope: strand.scope, name }, strand);
}
