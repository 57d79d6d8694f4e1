import { quantile } from "../load.ts";
import type { Dormouse } from "../systems/dormouse.ts";
import type { Running } from "../systems/system.ts";

/** How many times better than each peer Dormouse should be. */
export type Targets = Record<string, number>;

export interface Figure {
  name: string;
  value: number;
  unit: "p50 ms" | "turns/s" | "MB" | "ms" | "more";
  targets: Targets;
  /** A target of its own, where there is no peer. */
  under?: number;
  latency?: { p50: number; p99: number; count: number };
  /** Amounts by process, under a title. */
  breakdowns?: Record<string, Record<string, number>>;
}

export interface Scale {
  /** A count or a pause, which quick mode shrinks. */
  of(amount: number): number;
  /** How long a steady load lasts. */
  loadMs(usual: number): number;
}

/** Gets a system of its own, with a new data folder, warmed up. */
export type Workload = ((system: Running, scale: Scale) => Promise<Figure[]>) & { only?: string };

export const onlyDormouse = (measure: (system: Dormouse, scale: Scale) => Promise<Figure[]>): Workload =>
  Object.assign(measure as Workload, { only: "dormouse" });

export function latencyFigure(name: string, targets: Targets, latenciesMs: number[]): Figure {
  const latency = { p50: quantile(latenciesMs, 0.5), p99: quantile(latenciesMs, 0.99), count: latenciesMs.length };
  return { name, targets, value: latency.p50, unit: "p50 ms", latency };
}
