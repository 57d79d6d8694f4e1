import type { FleetBody, ServiceSummary } from "../protocol/api.ts";
import { connect, type Target } from "./connect.ts";
import { print, printJson } from "./terminal.ts";

const HEADINGS = ["SERVICE", "HOST", "PID", "READY", "UPTIME", "MEMORY", "COUNTS"];

function formatUptime(seconds: number): string {
  const units = Object.entries({ d: 86_400, h: 3600, m: 60 });
  const [unit, size] = units.find(([, length]) => seconds >= 2 * length) ?? ["s", 1];
  return `${Math.floor(seconds / size)}${unit}`;
}

const rowOf = ({ service, host, pid, ready, uptime_s, rss_bytes, counts }: ServiceSummary): string[] => [
  service,
  host,
  String(pid),
  ready ? "yes" : "no",
  formatUptime(uptime_s),
  `${Math.round(rss_bytes / 2 ** 20)}MiB`,
  Object.entries(counts)
    .map(([name, count]) => `${name}=${count}`)
    .join(" "),
];

function printFleet({ healthy, problems, partitions, queued_tasks, services }: FleetBody): void {
  print(`${healthy ? "Healthy" : "Unhealthy"}: ${partitions} partitions, ${queued_tasks} queued tasks`);
  for (const problem of problems) print(`- ${problem}`);
  print("");
  const rows = [HEADINGS, ...services.map(rowOf)];
  const widths = HEADINGS.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0)));
  const padded = rows.map((row) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)));
  for (const row of padded) print(row.join("  ").trimEnd());
}

export async function status(flags: Target & { json?: boolean }): Promise<void> {
  // Whoever asks about health wants to hear of a failure, not to wait it out.
  const fleet = await connect(flags, 0).status();
  if (flags.json) printJson(fleet);
  else printFleet(fleet);
  if (!fleet.healthy) process.exitCode = 1;
}
