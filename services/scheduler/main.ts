import { AgentDirectory } from "../../libs/journal/agents.ts";
import { connectRedis, watchWatermark } from "../../libs/platform/redis.ts";
import { partitionsOf, type RunningService, type ServiceContext } from "../../libs/platform/service.ts";
import { takeHandovers } from "./handovers.ts";
import { Leases } from "./leases.ts";
import { watchNodes } from "./node-watch.ts";
import { Partition, type Shared } from "./partition.ts";
import { Settlement } from "./settlement.ts";

const RECOVERY_MS = 250;

export async function start(context: ServiceContext): Promise<RunningService> {
  const { config, log, bus, store } = context;
  const redis = await connectRedis(config.redisUrl, log);
  const partitions = await partitionsOf(context);
  const held = new Map<number, Partition>();
  const recover = (): void => {
    for (const partition of held.values()) void partition.recover();
  };
  const shared: Shared = {
    ...context,
    partitions,
    nodes: watchNodes(bus, log, recover),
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
  setInterval(recover, RECOVERY_MS);

  return {
    ready: () => redis.status === "ready",
    counts: () => ({ partitions: held.size, nodes: shared.nodes.ready.length }),
    async stop() {
      await leases.stop();
      for (const partition of held.values()) partition.stop();
      redis.disconnect();
    },
  };
}
