import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { hostname } from "node:os";
import { type Logger, pino } from "pino";
import { Bus } from "../bus/bus.ts";
import { Calls } from "../bus/calls.ts";
import { retry } from "../bus/retry.ts";
import type { ServiceName, ServiceSummary } from "../protocol/api.ts";
import { DormouseError, messageOf } from "../protocol/errors.ts";
import type { NodeResources } from "../protocol/resources.ts";
import type { StoreApi } from "../protocol/store.ts";
import { subjects } from "../protocol/subjects.ts";
import type { PackStore } from "../protocol/workspace.ts";
import type { Config } from "./config.ts";
import { collectWhenIdle } from "./garbage.ts";

const REPORT_MS = 1000;
const PACK_TIMEOUT_MS = 8000;
/** What a stop may take beyond the drain of running turns. */
const STOP_MARGIN_MS = 10_000;

export interface ServiceContext {
  config: Config;
  log: Logger;
  bus: Bus;
  calls: Calls;
  /** Each call is tried once. */
  store: StoreApi;
  /** The same, with time for object storage. */
  packs: PackStore;
  /** Started, connected and not stopping. */
  isReady(): boolean;
}

export interface RunningService {
  /** Set by a service that answers the health routes on a port of its own. */
  port?: number;
  ready?(): boolean;
  counts?(): Record<string, number>;
  resources?(): NodeResources;
  stop(): Promise<void>;
}

export type Report = ServiceSummary & { gone?: true };

/** The partition count, which the state-store fixes when the fleet is made. Waits for one to run. */
export async function partitionsOf({ store, log }: ServiceContext): Promise<number> {
  const waiting = setInterval(() => log.warn("waiting for a state-store"), 5000);
  const ask = (): Promise<{ partitions: number }> => store.fleet({});
  return (await retry(ask, () => true).finally(() => clearInterval(waiting))).partitions;
}

/** `/healthz` says that the process is alive, and `/readyz` that it can do its job. Neither tells anything else. */
export const healthOf = (path: string | undefined, isReady: () => boolean): number =>
  path === "/healthz" ? 200 : path === "/readyz" ? (isReady() ? 200 : 503) : 404;

function serveHealth({ host, healthPort }: Config, isReady: () => boolean): Promise<number> {
  const server = createServer(({ url }, response) => response.writeHead(healthOf(url, isReady)).end());
  return new Promise((resolve, reject) => {
    server.once("error", (error) => reject(listenError(error, "healthPort", healthPort)));
    server.listen(healthPort, host, () => resolve((server.address() as AddressInfo).port));
  });
}

export function listenError(error: unknown, setting: string, port: number): DormouseError {
  const inUse = (error as NodeJS.ErrnoException).code === "EADDRINUSE";
  return new DormouseError(
    "invalid_config",
    `${setting} ${port} ${inUse ? "is in use" : `cannot be used: ${messageOf(error)}`}`,
  );
}

/** Runs a service as this process: logs, health, reports to the monitor, and a graceful stop on a signal. */
export async function runService(
  name: ServiceName,
  config: Config,
  start: (context: ServiceContext) => Promise<RunningService>,
): Promise<void> {
  // Small buffers are cut from pools, and each new pool is work for the collector.
  Buffer.poolSize = 64 * 1024;
  const log = pino({ level: config.logLevel, base: { service: name, pid: process.pid } });
  const die = (err: unknown): never => {
    log.fatal(err instanceof DormouseError ? {} : { err }, messageOf(err));
    process.exit(1);
  };
  // Everything that matters is in the journal, so the safest answer to a bug is to stop and be restarted.
  process.on("uncaughtException", die).on("unhandledRejection", die);

  let bus: Bus | undefined;
  let service: RunningService | undefined;
  let stopping = false;
  const isReady = (): boolean => !!service && !!bus?.connected && !stopping && (service.ready?.() ?? true);
  const report = (gone?: true): void => {
    const summary = { service: name, id: bus?.id ?? "", host: hostname(), pid: process.pid, ready: isReady() };
    const usage = { uptime_s: Math.round(process.uptime()), rss_bytes: process.memoryUsage.rss() };
    const own = { counts: service?.counts?.() ?? {}, resources: service?.resources?.() };
    bus?.send(subjects.reports, { ...summary, ...usage, ...own, gone } satisfies Report);
  };

  const stop = async (): Promise<void> => {
    if (stopping) return;
    stopping = true;
    log.info("stopping");
    setTimeout(
      () => die(new DormouseError("unavailable", "could not stop in time")),
      config.node.drainTimeMs + STOP_MARGIN_MS,
    );
    await service?.stop();
    report(true);
    await bus?.close();
    log.info("stopped");
    process.exit(0);
  };
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => void stop());

  try {
    const healthPort = name === "gateway" ? undefined : await serveHealth(config, isReady);
    bus = await Bus.connect(config.natsUrl, `dormouse-${name}`, log);
    void bus.connection.closed().then((error) => error && die(error));
    const calls = new Calls(bus);
    service = await start({
      config,
      log,
      bus,
      calls,
      store: calls.to<StoreApi>(subjects.store, "state-store"),
      packs: calls.to<PackStore>(subjects.store, "state-store", PACK_TIMEOUT_MS),
      isReady,
    });
    bus.subscribe(subjects.rollCall, () => report());
    setInterval(report, REPORT_MS);
    collectWhenIdle();
    report();
    // Whoever started this process waits for this line, whatever the log's level.
    log.child({}, { level: "info" }).info({ id: bus.id, port: service.port ?? healthPort }, "ready");
  } catch (error) {
    die(error);
  }
}
