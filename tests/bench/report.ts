import { availableParallelism, cpus, loadavg } from "node:os";
import { quantile } from "./load.ts";
import type { Options } from "./options.ts";
import { SYSTEMS } from "./systems/index.ts";
import type { Figure } from "./workloads/workload.ts";

export interface Trial {
  workload: string;
  system: string;
  run: number;
  figures: Figure[];
}

const OURS = "dormouse";

const format = (value: number | undefined): string =>
  value?.toLocaleString("en-US", value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 }) ?? "";

export function printHeading({ systems, runs, quick, nodeOptions }: Options): void {
  console.log(`\n${systems.map((name) => SYSTEMS[name].title).join(", ")} on Node ${process.version}`);
  console.log(`${availableParallelism()} cores of ${cpus()[0].model}, load average ${format(loadavg()[0])}`);
  if (runs > 1) console.log(`The summary has the median of ${runs} alternating runs.`);
  if (quick) console.log("Quick mode: these figures show only that it runs.");
  const changed = Object.keys(process.env).filter((name) => /^(DORMOUSE|RESTATE)_(?!CACHE_DIR)/.test(name));
  if (nodeOptions) changed.push("NODE_OPTIONS");
  if (changed.length > 0) console.log(`Not the default settings: ${changed.join(", ")}`);
  console.log();
}

export function printTrial({ system, figures }: Trial): void {
  for (const { name, value, unit, latency, breakdowns = {} } of figures) {
    const spread = latency ? ` (p50 ${format(latency.p50)} ms, p99 ${format(latency.p99)} ms, n=${latency.count})` : "";
    console.log(`${name}: ${system} ${format(value)} ${unit}${spread}`);
    for (const [title, parts] of Object.entries(breakdowns)) {
      const listed = Object.entries(parts).map(([part, amount]) => `${part} ${format(amount)}`);
      console.log(`    ${title}: ${listed.join(", ")}`);
    }
  }
}

function printTable(rows: string[][]): void {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  const pad = (cell: string, column: number) =>
    column < 2 ? cell.padEnd(widths[column]) : cell.padStart(widths[column]);
  for (const row of rows) console.log(row.map(pad).join("  ").trimEnd());
}

function summaryRow(
  { name, unit, targets, under, beside = name }: Figure,
  trials: Trial[],
  systems: string[],
  peers: string[],
): string[] {
  const median = (system: string, pick = (figure: Figure): number | undefined => figure.value) => {
    const figures = trials.filter((trial) => trial.system === system).flatMap((trial) => trial.figures);
    const values = figures.flatMap((figure) =>
      figure.name === (system === OURS ? name : beside) ? (pick(figure) ?? []) : [],
    );
    return values.length > 0 ? quantile(values, 0.5) : undefined;
  };
  const comparison = (peer: string): string[] => {
    const [ours, theirs, target] = [median(OURS), median(peer), targets[peer]];
    if (ours !== undefined && under) return ["", `< ${format(under)}`, ours < under ? "met" : "missed"];
    if (ours === undefined || theirs === undefined) return ["", "", ""];
    const ratio = unit === "turns/s" ? ours / theirs : theirs / ours;
    return [`${ratio.toFixed(2)}×`, target ? `${target}×` : "", target ? (ratio >= target ? "met" : "missed") : ""];
  };
  const p99 = ({ latency }: Figure) => latency?.p99;
  const figures = systems.flatMap((system) => [format(median(system)), format(median(system, p99))]);
  return [name, unit, ...figures, ...peers.flatMap(comparison)];
}

/** The targets are for Dormouse's default set-up alone. */
function asRows(trial: Trial): Trial {
  const { row } = SYSTEMS[trial.system];
  if (!row) return trial;
  const figures = trial.figures.map(({ name, beside = name, under: _, ...rest }) => ({
    ...rest,
    name: `${name}, ${row}`,
    beside,
    targets: {},
  }));
  return { ...trial, system: OURS, figures };
}

export function printSummary(measured: Trial[], chosen: string[]): void {
  const trials = measured.map(asRows);
  const systems = [...new Set(chosen.map((name) => (SYSTEMS[name].row ? OURS : name)))];
  const peers = systems.includes(OURS) ? systems.filter((name) => name !== OURS) : [];
  const kinds = new Map(trials.flatMap(({ figures }) => figures).map((figure) => [figure.name, figure]));
  const headings = [
    ...systems.flatMap((name) => [name, "p99 ms"]),
    ...peers.flatMap((name) => [`vs ${name}`, "target", ""]),
  ];
  console.log();
  printTable([["", "", ...headings], ...[...kinds.values()].map((kind) => summaryRow(kind, trials, systems, peers))]);
  if (peers.length > 0) console.log("\nA ratio above 1× is in Dormouse's favour.");
}
