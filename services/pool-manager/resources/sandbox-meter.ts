import type { SandboxUsage } from "../../../libs/protocol/resources.ts";
import type { Sandbox } from "../../../libs/sandbox/driver.ts";
import type { Plan } from "../sandbox-plans.ts";
import { CpuRate } from "./cpu-rate.ts";
import type { GpuSample } from "./gpus.ts";

/** For a sandbox at work. A container's costs a call to its engine. */
const FRESH_MS = { bubblewrap: 400, docker: 2000, gvisor: 2000 };
/** How many times longer a sample lasts while the sandbox does nothing. */
const IDLE_FACTOR = 10;

interface Metered {
  usage: SandboxUsage;
  rate: CpuRate;
  sampledAt: number;
  containerId?: string;
  onSample?(usage: SandboxUsage): void;
}

/** The latest usage of each of the node's sandboxes. */
export class SandboxMeter {
  readonly #metered = new Map<Sandbox, Metered>();

  get memoryBytes(): number {
    return [...this.#metered.values()].reduce((sum, { usage }) => sum + usage.memory_bytes, 0);
  }

  memoryBytesOf(id: string): number {
    return [...this.#metered.values()].find(({ usage }) => usage.id === id)?.usage.memory_bytes ?? 0;
  }

  /** Until it exits. */
  watch(sandbox: Sandbox, { driver, spec: { kind, limits } }: Plan): void {
    const amounts = { memory_bytes: 0, memory_limit_bytes: limits.memoryBytes, cpus_used: 0, cpus: limits.cpus };
    const usage = { id: sandbox.id, kind, driver, ...amounts };
    this.#metered.set(sandbox, {
      usage,
      rate: new CpuRate(),
      sampledAt: performance.now() - FRESH_MS[driver] * (IDLE_FACTOR - 1),
    });
    void sandbox.exited.then(() => this.#metered.delete(sandbox));
  }

  /** In place of any earlier listener. */
  listen(sandbox: Sandbox, onSample: (usage: SandboxUsage) => void): void {
    const metered = this.#metered.get(sandbox);
    if (metered) metered.onSample = onSample;
  }

  list({ processes }: GpuSample): SandboxUsage[] {
    return [...this.#metered.values()].map(({ usage, containerId }) => {
      const own = processes.filter(({ cgroups }) => containerId && cgroups.includes(containerId));
      return own.length > 0 ? { ...usage, gpu_memory_bytes: own.reduce((sum, { bytes }) => sum + bytes, 0) } : usage;
    });
  }

  /** Samples those that are due. */
  refresh(): void {
    for (const [sandbox, { usage }] of this.#metered) void this.sample(sandbox, usage.cpus_used > 0.02);
  }

  /** If one is due. */
  async sample(sandbox: Sandbox, isAtWork: boolean): Promise<void> {
    const metered = this.#metered.get(sandbox);
    if (!metered) return;
    const { usage, rate, sampledAt } = metered;
    if (performance.now() - sampledAt < FRESH_MS[usage.driver] * (isAtWork ? 1 : IDLE_FACTOR)) return;
    metered.sampledAt = Number.POSITIVE_INFINITY;
    // One that is ending has no usage to give.
    const sample = await sandbox.usage().catch(() => undefined);
    metered.sampledAt = performance.now();
    if (!sample) return;
    metered.containerId = sample.containerId;
    Object.assign(usage, { memory_bytes: sample.memoryBytes, cpus_used: rate.read(sample.cpuMs) });
    metered.onSample?.(usage);
  }
}
