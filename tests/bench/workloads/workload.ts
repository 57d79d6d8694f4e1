import { quantile } from "../load.ts";
import type { Computers } from "../systems/computers.ts";
import type { Dormouse } from "../systems/dormouse.ts";
import type { Running, System } from "../systems/system.ts";

/** How many times better than each peer Dormouse should be. */
export type Targets = Record<string, number>;

export interface Figure {
  name: string;
  value: number;
  unit: "p50 ms" | "turns/s" | "MB" | "MB/s" | "ms" | "more" | "bytes" | "times";
  targets: Targets;
  /** The peer's figure to compare it with, if that has another name. */
  beside?: string;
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
export type Workload = ((system: Running, scale: Scale) => Promise<Figure[]>) & {
  only?: string[];
  needsComputers?: boolean;
};

export const onlyDormouse = (measure: (system: Dormouse, scale: Scale) => Promise<Figure[]>): Workload =>
  Object.assign(measure as Workload, { only: ["dormouse"] });

export const onComputers = <Kind extends Computers>(
  measure: (system: Kind, scale: Scale) => Promise<Figure[]>,
  only?: string[],
): Workload => Object.assign(measure as unknown as Workload, { only, needsComputers: true });

export const starterOf = (system: System, { needsComputers }: Workload) =>
  needsComputers ? system.startComputers : system.start;

export function latencyFigure(name: string, targets: Targets, latenciesMs: number[]): Figure {
  const latency = { p50: quantile(latenciesMs, 0.5), p99: quantile(latenciesMs, 0.99), count: latenciesMs.length };
  return { name, targets, value: latency.p50, unit: "p50 ms", latency };
}
