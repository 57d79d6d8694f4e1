import { Redis } from "ioredis";
import { archiveOf, randomText } from "../archive.ts";
import { runLoad } from "../load.ts";
import type { DormouseComputers } from "../systems/dormouse-computers.ts";
import { clientOf } from "../systems/dormouse-fleet.ts";
import { checked, timed } from "../timed.ts";
import { type Figure, latencyFigure, onComputers, type Scale } from "./workload.ts";

const COUNTS = [1000, 10_000, 100_000];
const TARGET = { count: 10_000, ms: 100 };
const FILE_BYTES = 1000;
const WARM_UP = { count: 20, ms: 1000 };
const MEASURED = { count: 50, ms: 4000 };
/** A prime, so that each change is to another file. */
const STRIDE = 6151;

const LAYOUTS: Record<string, (index: number) => string> = {
  flat: (index) => `file-${index}`,
  // Ten files or ten folders in each folder.
  nested: (index) => `${[...String(index).padStart(5, "0")].join("/")}.txt`,
};

async function changeOneFile(system: DormouseComputers, redis: Redis, scale: Scale, session: string, paths: string[]) {
  const { files } = clientOf(system.fleet).agent("computer").session(session);
  await files.writeTar("", await archiveOf(paths.map((path) => [path, randomText(FILE_BYTES)])));
  checked(await system.first(session, "find . -type f | wc -l"), `${paths.length}\n`);

  const written = new Map<string, string>();
  const changeMany = async ({ count, ms }: typeof MEASURED) => {
    const times: number[] = [];
    await runLoad({ count: scale.of(count), ms: scale.of(ms) }, async () => {
      const change = written.size + 1;
      const path = paths[(change * STRIDE) % paths.length];
      // The command is journaled, so it does not spell the content out.
      times.push(checked(await system.later(session, `printf %0${FILE_BYTES}d ${change} > ${path}`), ""));
      written.set(path, String(change).padStart(FILE_BYTES, "0"));
    });
    return times;
  };
  const sentToRedis = async () => Number(/total_net_input_bytes:(\d+)/.exec(await redis.info("stats"))[1]);

  await changeMany(WARM_UP);
  const before = { time: new Date(), sent: await sentToRedis(), keys: await redis.dbsize() };
  const times = await changeMany(MEASURED);
  const [sent, keys] = [await sentToRedis(), await redis.dbsize()];
  const objects = (await system.objects()).filter(({ lastModified }) => lastModified > before.time);
  for (const [path, content] of written) checked(await timed(async () => (await files.read(path)).text()), content);
  const stored = {
    "S3 objects": objects.length,
    "S3 bytes": objects.reduce((sum, { size }) => sum + size, 0),
    "new Redis keys": keys - before.keys,
    "bytes sent to Redis, leases included": sent - before.sent,
  };
  return { times, each: Object.fromEntries(Object.entries(stored).map(([what, all]) => [what, all / times.length])) };
}

export const checkpoint = onComputers(
  async (system: DormouseComputers, scale) => {
    const redis = new Redis(system.fleet.redis.url);
    const figures: Figure[] = [];
    try {
      for (const count of COUNTS) {
        for (const [layout, pathOf] of Object.entries(LAYOUTS)) {
          const paths = Array.from({ length: scale.of(count) }, (_, index) => pathOf(index));
          const { times, each } = await changeOneFile(system, redis, scale, `${layout}-${count}`, paths);
          figures.push({
            ...latencyFigure(`S4 change 1 file of ${paths.length.toLocaleString("en-US")}, ${layout}`, {}, times),
            under: count === TARGET.count ? TARGET.ms : undefined,
            breakdowns: { [`for each change of ${FILE_BYTES} bytes`]: each },
          });
        }
      }
    } finally {
      redis.disconnect();
    }
    return figures;
  },
  ["dormouse", "docker-driver", "gvisor-driver"],
);
