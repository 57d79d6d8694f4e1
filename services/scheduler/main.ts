import { setTimeout as sleep } from "node:timers/promises";
import { AgentDirectory } from "../../libs/journal/agents.ts";
import { connectRedis, watchWatermark } from "../../libs/platform/redis.ts";
import { partitionsOf, type RunningService, type ServiceContext } from "../../libs/platform/service.ts";
import { Timetable } from "../../libs/platform/timetable.ts";
import { type Address, partitionOf } from "../../libs/protocol/address.ts";
import { takeHandovers } from "./handovers.ts";
import { Leases } from "./leases.ts";
import { watchNodes } from "./node-watch.ts";
import { Partition, type Shared } from "./partition.ts";
import { startPrewarming } from "./prewarming.ts";
import { Settlement } from "./settlement.ts";
import { Usher } from "./usher.ts";

const RECOVERY_MS = 250;
/** While many wait for room, a survey would mostly bring the same sessions again. */
const QUEUED_RECOVERY_MS = 1000;
const LONG_QUEUE = 256;

export async function start(context: ServiceContext): Promise<RunningService> {
  const { config, log, bus, store } = context;
  const redis = await connectRedis(config.redisUrl, log);
  const partitions = await partitionsOf(context);
  const held = new Map<number, Partition>();
  const timetable = new Timetable(context);
  let recoveredAt = 0;
  const recover = (): void => {
    recoveredAt = performance.now();
    for (const partition of held.values()) void partition.recover();
  };
  const nodes = watchNodes(bus, log, {
    onChange: recover,
    onRoom: () => void usher.place(),
    onLost() {
      for (const address of timetable.named()) void wakeKept(address);
    },
  });
  const beingWoken = new Set<Address>();
  /** No survey finds an idle session, so it is tried here until a node has room. */
  async function wakeKept(address: Address): Promise<void> {
    if (beingWoken.has(address)) return;
    beingWoken.add(address);
    while ((await held.get(partitionOf(address, partitions))?.wake(address, "keep-awake")) === false)
      await sleep(QUEUED_RECOVERY_MS);
    beingWoken.delete(address);
  }
  const usher: Usher = new Usher(context, nodes, (address) => held.get(partitionOf(address, partitions)));
  const shared: Shared = {
    ...context,
    partitions,
    nodes,
    hasQueue: () => usher.waiting > 0,
    wait: (address) => usher.wait(address),
    agents: new AgentDirectory(bus, store),
    settlement: new Settlement(bus, log),
    isFull: await watchWatermark(redis, config.redisWatermark),
  };
  const announce = takeHandovers(bus, held, partitions);
  const leases = new Leases({
    redis,
    scheduler: bus.id,
    partitions,
    log,
    isFit: () => bus.connected,
    onChange(partition, epoch) {
      log.debug({ partition, epoch }, "a lease changed");
      held.get(partition)?.stop();
      held.delete(partition);
      if (epoch > 0) held.set(partition, new Partition(shared, partition, epoch));
      announce();
    },
  });
  await leases.start();
  setInterval(() => {
    if (usher.waiting < LONG_QUEUE || performance.now() - recoveredAt >= QUEUED_RECOVERY_MS) recover();
  }, RECOVERY_MS);
  startPrewarming({ ...shared, redis, timetable, held });

  return {
    ready: () => redis.status === "ready",
    counts: () => ({ partitions: held.size, nodes: nodes.ready.length, waiting_for_room: usher.waiting }),
    async stop() {
      await leases.stop();
      for (const partition of held.values()) partition.stop();
      redis.disconnect();
    },
  };
}
