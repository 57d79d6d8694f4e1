import { getHeapStatistics } from "node:v8";
import { decided } from "../../libs/platform/decisions.ts";
import { collectGarbage } from "../../libs/platform/garbage.ts";
import { type MemorySample, Pressure } from "../../libs/policy/pressure.ts";
import type { Node } from "./awake-session.ts";
import type { Resources } from "./resources/resources.ts";

/** About how fast a busy node fills memory. The next sample comes before that could use up what is left. */
const FILL_BYTES_PER_MS = 1024 * 1024;
const SAMPLE_MS = { least: 50, most: 1000 };
/** For the commits that let a round's sessions go. */
const COLLECT_AFTER_MS = 100;
/** With nothing to hibernate, the memory may be garbage, but may as well be another program's. */
const FRUITLESS_COLLECT_MS = 5000;

/** Samples the node's memory, and frees what `Pressure` asks for. */
export class MemoryKeeper {
  isNearlyFull = false;
  /** Called after each sample. */
  onSample: () => void = () => {};
  readonly #node: Node;
  readonly #resources: Resources;
  readonly #pressure: Pressure;
  #collectAgainAt = 0;

  constructor(node: Node, resources: Resources) {
    this.#node = node;
    this.#resources = resources;
    this.#pressure = new Pressure(node.config.node.memoryThreshold, node.config.node.pressureTimeMs);
    this.#sample();
  }

  /** Of the node's memory. */
  sessionsShare(): number {
    return this.#weigh() / this.#resources.machine.memoryLimitBytes;
  }

  #weigh(): number {
    let bytes = 0;
    for (const session of this.#node.awake.values()) bytes += session.bytes;
    return bytes;
  }

  /** On a large machine V8's heap is full long before the memory is, so it stands in where it is the fuller. */
  #measure(): Pick<MemorySample, "usedBytes" | "limitBytes"> {
    const [usedBytes, limitBytes] = [this.#resources.memoryBytes(), this.#resources.machine.memoryLimitBytes];
    const { used_heap_size, heap_size_limit } = getHeapStatistics();
    return used_heap_size / heap_size_limit > usedBytes / limitBytes
      ? { usedBytes: used_heap_size, limitBytes: heap_size_limit }
      : { usedBytes, limitBytes };
  }

  #sample(): void {
    const measure = this.#measure();
    const relief = this.#pressure.sampled({ ...measure, now: performance.now(), weigh: () => this.#weigh() });
    this.isNearlyFull = this.#pressure.isNearlyFull(measure);
    if (relief) {
      const { idle, sandboxes } = this.#node;
      // What is only kept in case it is wanted again goes first.
      const parked = sandboxes.dropParked();
      const sessions = idle.free(relief.bytes - parked.bytes);
      if (sessions + parked.count > 0) {
        const figures = { memory_bytes: measure.usedBytes, memory_limit_bytes: measure.limitBytes };
        const freed = { sessions, sandboxes: parked.count };
        decided(this.#node, {
          type: "node.relieved",
          reason: relief.reason,
          node: this.#node.bus.id,
          ...figures,
          ...freed,
        });
      }
      this.#collectSoon(sessions > 0);
    }
    this.onSample();
    const headroomMs =
      (measure.limitBytes * this.#node.config.node.memoryThreshold - measure.usedBytes) / FILL_BYTES_PER_MS;
    setTimeout(() => this.#sample(), Math.min(SAMPLE_MS.most, Math.max(SAMPLE_MS.least, headroomMs))).unref();
  }

  #collectSoon(hasFreed: boolean): void {
    if (!hasFreed && performance.now() < this.#collectAgainAt) return;
    this.#collectAgainAt = performance.now() + FRUITLESS_COLLECT_MS;
    setTimeout(() => {
      this.#node.versions.collectGarbage();
      void collectGarbage();
    }, COLLECT_AFTER_MS).unref();
  }
}
