import { DormouseError } from "./errors.ts";

const UNIT_MS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
type Unit = keyof typeof UNIT_MS;

/** Milliseconds, or a number with a unit such as `"30s"`. */
export type Duration = number | `${number}${Unit}`;

export function toMilliseconds(duration: number | string): number {
  if (typeof duration === "number" && Number.isFinite(duration) && duration >= 0) return duration;
  const match = /^(\d{1,15}(?:\.\d+)?) ?(ms|s|m|h|d)$/.exec(String(duration));
  if (match) return Math.round(Number(match[1]) * UNIT_MS[match[2] as Unit]);
  const shown = typeof duration === "number" ? duration : JSON.stringify(duration);
  throw new DormouseError(
    "invalid_request",
    `${shown} is not a duration: write a number and one of ms, s, m, h, d, as in "30s"`,
  );
}
