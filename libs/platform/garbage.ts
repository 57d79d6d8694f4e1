import { getHeapStatistics } from "node:v8";

/** A larger heap would stop the process for so long that it might be taken for lost. V8 is left to look after it. */
const MAX_HEAP_BYTES = 512 * 1024 * 1024;
const WATCH_MS = 4000;
/** In cores. An idle service still has its timers, so it is busy when it uses well over the least that it has. */
const IDLE = { most: 0.03, times: 2.5, plus: 0.005, drift: 1.02 };
const WORTH_BYTES = 16 * 1024 * 1024;

const heldBytes = (): number => {
  const { total_physical_size, external_memory } = getHeapStatistics();
  return total_physical_size + external_memory;
};

/** Collects all garbage and gives the pages back, those of the young generation too, which `gc()` keeps. */
export async function collectGarbage(): Promise<void> {
  if (!process.features.inspector || getHeapStatistics().used_heap_size > MAX_HEAP_BYTES) return;
  // A session within the process: it opens no port.
  const { Session } = await import("node:inspector/promises");
  const session = new Session();
  session.connect();
  await session.post("HeapProfiler.collectGarbage");
  // Not from within the inspector's own callback, where it would wait for itself.
  const { setImmediate } = await import("node:timers/promises");
  await setImmediate();
  session.disconnect();
}

/** Collects once after each busy spell. V8 keeps a heap at its busiest size for as long as any timer allocates. */
export function collectWhenIdle(): void {
  let cpu = process.cpuUsage();
  let least = IDLE.most;
  /** Since the last collection. A light load is only known as one once it has ended. */
  let most = Number.POSITIVE_INFINITY;
  let restingBytes = 0;
  setInterval(async () => {
    const { user, system } = process.cpuUsage(cpu);
    const cores = (user + system) / 1000 / WATCH_MS;
    least = Math.min(cores, least * IDLE.drift, IDLE.most);
    most = Math.max(cores, most);
    const busyFrom = least * IDLE.times + IDLE.plus;
    if (cores <= busyFrom && most > busyFrom && heldBytes() > restingBytes + WORTH_BYTES) {
      most = cores;
      await collectGarbage();
      restingBytes = heldBytes();
    }
    cpu = process.cpuUsage();
  }, WATCH_MS).unref();
}
