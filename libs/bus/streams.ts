import {
  DiscardPolicy,
  JetStreamApiCodes,
  JetStreamApiError,
  type JetStreamManager,
  jetstreamManager,
  RetentionPolicy,
  type StreamConfig,
} from "@nats-io/jetstream";
import { nanos } from "@nats-io/transport-node";
import type { Logger } from "pino";
import type { Config } from "../platform/config.ts";
import { DormouseError, messageOf } from "../protocol/errors.ts";
import { publicSubjects, STREAMS } from "../protocol/subjects.ts";
import type { Bus } from "./bus.ts";

const ANY_ADDRESS = "*.*.*";
/** Debian 12's server refuses a consumer's filter that ends in `>` unless the stream's subject does too. */
const ANY_TAIL = ">";
const API_TIMEOUT_MS = 3000;
const RETRY_MS = 1000;
/** Long enough for the outbox to be swept after a crash. The server keeps every id in memory for this long. */
const DUPLICATE_WINDOW_MS = 30_000;
const LIFECYCLE_SHARE = 8;

export const streamManagerOf = (bus: Bus): Promise<JetStreamManager> =>
  jetstreamManager(bus.connection, { checkAPI: false, timeout: API_TIMEOUT_MS });

export const taskSubjectsOf = (partition: number): string => publicSubjects.tasks(partition, ANY_ADDRESS);

type Stream = Partial<StreamConfig> & { name: string };

function streamsOf({ partitions, streams }: Config): Stream[] {
  const history = {
    max_age: nanos(streams.retentionMs),
    duplicate_window: nanos(Math.min(DUPLICATE_WINDOW_MS, streams.retentionMs)),
    discard: DiscardPolicy.Old,
  };
  const { results, events, rejected, lifecycle } = publicSubjects;
  return [
    {
      name: STREAMS.tasks,
      // Named one by one, so that a task for a partition that does not exist is refused rather than never read.
      subjects: Array.from({ length: partitions }, (_, partition) => taskSubjectsOf(partition)),
      retention: RetentionPolicy.Workqueue,
      discard: DiscardPolicy.New,
      max_bytes: streams.tasksBytes,
      // The journal tells repeats, and also notices a changed input, which the stream's own check would hide.
      duplicate_window: nanos(100),
    },
    {
      name: STREAMS.results,
      subjects: [results, events, rejected].map((subject) => subject(ANY_TAIL)),
      max_bytes: streams.resultsBytes,
      ...history,
    },
    {
      name: STREAMS.lifecycle,
      subjects: [lifecycle(ANY_TAIL)],
      max_bytes: Math.ceil(streams.resultsBytes / LIFECYCLE_SHARE),
      ...history,
    },
  ];
}

/** Makes the streams now, and again whenever NATS comes back, which may be without its data. */
export async function keepStreams(bus: Bus, config: Config, log: Logger): Promise<void> {
  let again: NodeJS.Timeout | undefined;
  const check = (): void => {
    if (!bus.connected) return;
    ensureStreams(bus, config).catch((error) => {
      log.warn(messageOf(error));
      clearTimeout(again);
      again = setTimeout(check, RETRY_MS);
    });
  };
  bus.onConnectionChange(check);
  await ensureStreams(bus, config);
}

async function ensureStreams(bus: Bus, config: Config): Promise<void> {
  const { streams } = await streamManagerOf(bus);
  for (const stream of streamsOf(config)) {
    try {
      await streams.update(stream.name, stream).catch((error) => {
        if (error instanceof JetStreamApiError && error.code === JetStreamApiCodes.StreamNotFound)
          return streams.add(stream);
        throw error;
      });
    } catch (cause) {
      const advice =
        "check that NATS runs with JetStream (-js) and has room for streams.tasksBytes and streams.resultsBytes";
      throw new DormouseError(
        "invalid_config",
        `cannot set up the stream ${stream.name} (${messageOf(cause)}): ${advice}`,
      );
    }
  }
}
