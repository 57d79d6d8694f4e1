import type { FleetBody, ServiceName, ServiceSummary } from "../../libs/protocol/api.ts";

const ORDER: ServiceName[] = ["gateway", "scheduler", "pool-manager", "state-store", "monitor"];

export interface StreamFacts {
  partitions: number;
  queuedTasks: number;
}

/** The fleet at a glance. `stream` is undefined when the task stream cannot be read. */
export function summarise(reports: ServiceSummary[], stream: StreamFacts | undefined): FleetBody {
  const services = reports.toSorted((a, b) => ORDER.indexOf(a.service) - ORDER.indexOf(b.service) || a.pid - b.pid);
  const total = (name: ServiceName, count: string): number =>
    services.reduce((sum, { service, counts }) => sum + (service === name ? (counts[count] ?? 0) : 0), 0);

  const problems = ORDER.flatMap((name) => {
    const running = services.filter(({ service }) => service === name);
    if (running.some(({ ready }) => ready)) return [];
    return running.length === 0 ? `No ${name} is running.` : `No ${name} is ready.`;
  });
  const { partitions = 0, queuedTasks = 0 } = stream ?? {};
  const unserved = partitions - total("scheduler", "partitions");
  if (!stream) problems.push("The task stream cannot be read.");
  if (unserved > 0) problems.push(`${unserved} of ${partitions} partitions have no scheduler.`);
  if (total("state-store", "redis_full") > 0)
    problems.push("Redis is past its memory watermark: new tasks are refused.");
  return { healthy: problems.length === 0, problems, partitions, queued_tasks: queuedTasks, services };
}
