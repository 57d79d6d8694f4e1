import { serve } from "../../libs/bus/calls.ts";
import { announceCommits } from "../../libs/bus/commit-feed.ts";
import { retrying, within } from "../../libs/bus/retry.ts";
import { StreamWriter } from "../../libs/bus/stream-writer.ts";
import { keepStreams } from "../../libs/bus/streams.ts";
import { HeldSessions } from "../../libs/journal/held-sessions.ts";
import type { SessionStore } from "../../libs/journal/load.ts";
import { Submissions } from "../../libs/journal/submissions.ts";
import { connectRedis, watchWatermark } from "../../libs/platform/redis.ts";
import type { RunningService, ServiceContext } from "../../libs/platform/service.ts";
import type { StoreApi } from "../../libs/protocol/store.ts";
import { subjects } from "../../libs/protocol/subjects.ts";
import { audienceOf } from "./audience.ts";
import { startBackup } from "./backup/start.ts";
import { catalogue } from "./catalogue.ts";
import { Courier } from "./courier.ts";
import { Eraser } from "./eraser.ts";
import { claimStorage, fixPartitions } from "./fleet-record.ts";
import { granting } from "./grants.ts";
import { Merger } from "./merger.ts";
import { metering } from "./metering.ts";
import { openStorage } from "./object-storage.ts";
import { Outbox } from "./outbox.ts";
import { packStore } from "./pack-store.ts";
import { servePublicBlobs } from "./public-blobs.ts";
import { redisBlobs } from "./redis-blobs.ts";
import { redisJournal } from "./redis-journal.ts";
import { registry } from "./registry.ts";
import { startRetention } from "./retention/start.ts";
import { notingUploads } from "./retention/uploads.ts";
import { Scripts } from "./scripts.ts";
import { secrets } from "./secrets.ts";
import { Router } from "./skills/router.ts";
import { startSkills } from "./skills/start.ts";
import { Archives } from "./tiers/archives.ts";
import { Objects } from "./tiers/objects.ts";
import { announceMoves, startArchiver } from "./tiers/start.ts";

/** For one pack. After that the outbox starts the whole copy again. */
const GRANT_PATIENCE_MS = 5000;

export async function start(context: ServiceContext): Promise<RunningService> {
  const { config, log, bus } = context;
  const { partitions, limits } = config;
  const storage = await openStorage(config.storage);
  const redis = await connectRedis(config.redisUrl, log);
  await fixPartitions(redis, partitions);
  await claimStorage(redis, storage, context);
  await keepStreams(bus, config, log);

  const scripts = new Scripts(redis, partitions);
  const isFull = await watchWatermark(redis, config.redisWatermark);
  const objects = new Objects(storage);
  const archives = new Archives(scripts, objects, announceMoves(context));
  const blobs = redisBlobs(scripts, isFull, archives);
  const packs = notingUploads(packStore(scripts, storage), scripts, config.collection);
  const submissions = new Submissions(bus);
  submissions.partitions = partitions;
  const grant = granting(
    retrying(packs, () => within(GRANT_PATIENCE_MS)),
    config,
  );
  const router = new Router(context, scripts, isFull, () => api);
  const outbox = new Outbox(
    scripts,
    new StreamWriter(bus),
    new Courier(submissions, blobs, grant, router),
    audienceOf(bus),
    log,
  );
  const announce = announceCommits(bus);
  let commits = 0;
  const journal = redisJournal(scripts, archives, (address, entry, packed) => {
    commits++;
    announce(address, packed);
    outbox.take(address, entry);
  });
  const merger = new Merger(scripts, log);
  const eraser = new Eraser(scripts, storage, log);
  const sessionStore: SessionStore = { ...journal, ...blobs };
  const nodeless = new HeldSessions({ holder: bus.id, store: sessionStore, limits, log });

  const api: StoreApi = {
    ...sessionStore,
    ...packs,
    ...catalogue(scripts, archives),
    ...metering(scripts),
    ...secrets(redis, config.secretsKey),
    ...registry(scripts, blobs, storage, (agent) => bus.send(subjects.deploys, agent)),
    fleet: async () => ({ partitions }),
    dispatch: (dispatch) => nodeless.dispatch(dispatch),
  };
  const server = serve(bus, subjects.store, api, log);
  const parts = { ...context, store: api, scripts, storage, submissions, isFull };
  const features = [startSkills(parts, router), startRetention(parts), startBackup(parts)];
  const archiver = await startArchiver(parts, objects);
  const stopBlobs = servePublicBlobs(bus, blobs, limits);

  return {
    ready: () => redis.status === "ready",
    counts: () => ({ commits, redis_full: Number(isFull()) }),
    async stop() {
      stopBlobs();
      eraser.stop();
      archiver.stop();
      await Promise.all([server.drain(), ...features.map((feature) => feature.stop())]);
      await Promise.all([outbox.stop(), merger.stop()]);
      redis.disconnect();
    },
  };
}
