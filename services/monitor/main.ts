import { setTimeout as sleep } from "node:timers/promises";
import { serve } from "../../libs/bus/calls.ts";
import { streamManagerOf } from "../../libs/bus/streams.ts";
import type { Report, RunningService, ServiceContext } from "../../libs/platform/service.ts";
import type { MonitorApi } from "../../libs/protocol/fleet.ts";
import { STREAMS, subjects } from "../../libs/protocol/subjects.ts";
import { type StreamFacts, summarise } from "./summary.ts";

/** Services report every second. */
const SILENT_MS = 2500;
const ROLL_CALL_MS = 50;

export async function start({ bus, log }: ServiceContext): Promise<RunningService> {
  const reports = new Map<string, { report: Report; expiry: NodeJS.Timeout }>();
  bus.listen<Report>(subjects.reports, (report) => {
    clearTimeout(reports.get(report.id)?.expiry);
    if (report.gone) reports.delete(report.id);
    else reports.set(report.id, { report, expiry: setTimeout(() => reports.delete(report.id), SILENT_MS) });
  });

  const streamFacts = async (): Promise<StreamFacts> => {
    const { config, state } = await (await streamManagerOf(bus)).streams.info(STREAMS.tasks);
    return { partitions: config.subjects.length, queuedTasks: state.messages };
  };
  const api: MonitorApi = {
    async summary() {
      bus.send(subjects.rollCall, null);
      const [stream] = await Promise.all([streamFacts().catch(() => undefined), sleep(ROLL_CALL_MS)]);
      return summarise(
        [...reports.values()].map(({ report }) => report),
        stream,
      );
    },
  };
  const server = serve(bus, subjects.monitor, api, log);
  return { stop: () => server.drain() };
}
