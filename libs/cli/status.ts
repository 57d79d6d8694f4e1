import type { FleetBody, ServiceSummary } from "../protocol/api.ts";
import type { NodeResources, Usage } from "../protocol/resources.ts";
import { connect, type Target } from "./connect.ts";
import { print, printJson } from "./terminal.ts";

const HEADINGS = ["SERVICE", "HOST", "PID", "READY", "UPTIME", "MEMORY", "COUNTS"];

function formatUptime(seconds: number): string {
  const units = Object.entries({ d: 86_400, h: 3600, m: 60 });
  const [unit, size] = units.find(([, length]) => seconds >= 2 * length) ?? ["s", 1];
  return `${Math.floor(seconds / size)}${unit}`;
}

const mebibytes = (bytes: number | undefined): string =>
  bytes === undefined ? "?" : `${Math.round(bytes / 2 ** 20)}MiB`;

const rowOf = ({ service, host, pid, ready, uptime_s, rss_bytes, counts }: ServiceSummary): string[] => [
  service,
  host,
  String(pid),
  ready ? "yes" : "no",
  formatUptime(uptime_s),
  mebibytes(rss_bytes),
  Object.entries(counts)
    .map(([name, count]) => `${name}=${count}`)
    .join(" "),
];

const memoryOf = ({ memory_bytes, memory_limit_bytes }: Partial<Usage>): string =>
  `${mebibytes(memory_bytes)} of ${mebibytes(memory_limit_bytes)}`;

const usageOf = (usage: Usage): string[] => [`${usage.cpus_used.toFixed(2)} of ${usage.cpus}`, memoryOf(usage)];

const nodeRowsOf = (name: string, node: NodeResources): string[][] => [
  [`${name} (${node.scope})`, ...usageOf(node), node.full ? `full: ${node.full}` : ""],
  ...node.gpus.map((gpu) => {
    const busy = gpu.busy === undefined ? "?" : `${Math.round(gpu.busy * 100)}%`;
    return [`  GPU ${gpu.index}`, busy, memoryOf(gpu), gpu.name];
  }),
  ...node.sandboxes.map((sandbox) => {
    const gpu = sandbox.gpu_memory_bytes === undefined ? "" : `, ${mebibytes(sandbox.gpu_memory_bytes)} of GPU memory`;
    return [`  ${sandbox.id}`, ...usageOf(sandbox), `${sandbox.kind} sandbox on ${sandbox.driver}${gpu}`];
  }),
];

function printTable(headings: string[], body: string[][]): void {
  const rows = [headings, ...body];
  const widths = headings.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)));
  const padded = rows.map((row) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)));
  print("");
  for (const row of padded) print(row.join("  ").trimEnd());
}

function printFleet({ healthy, problems, partitions, queued_tasks, services }: FleetBody): void {
  print(`${healthy ? "Healthy" : "Unhealthy"}: ${partitions} partitions, ${queued_tasks} queued tasks`);
  for (const problem of problems) print(`- ${problem}`);
  printTable(HEADINGS, services.map(rowOf));
  const nodes = services.flatMap(({ host, pid, resources }) =>
    resources ? nodeRowsOf(`${host} ${pid}`, resources) : [],
  );
  if (nodes.length > 0) printTable(["NODE", "CPUS", "MEMORY", ""], nodes);
}

export async function status(flags: Target & { json?: boolean }): Promise<void> {
  // Whoever asks about health wants to hear of a failure, not to wait it out.
  const fleet = await connect(flags, 0).status();
  if (flags.json) printJson(fleet);
  else printFleet(fleet);
  if (!fleet.healthy) process.exitCode = 1;
}
