import type { Logger } from "pino";
import { findOnPath } from "../../../libs/local/programs.ts";
import { messageOf } from "../../../libs/protocol/errors.ts";
import type { NodeResources } from "../../../libs/protocol/resources.ts";
import { type GpuSample, sampleGpus } from "./gpus.ts";
import { Machine } from "./machine.ts";
import { SandboxMeter } from "./sandbox-meter.ts";

const SANDBOXES_MS = 500;
const CPU_MS = 2000;
const GPUS_MS = 10_000;

/** What this node and its sandboxes have and use. */
export class Resources {
  readonly machine: Machine;
  readonly meter = new SandboxMeter();
  #cpusUsed = 0;
  #gpus: GpuSample = { gpus: [], processes: [] };

  constructor(memoryBytes: number | undefined, log: Logger) {
    this.machine = new Machine(memoryBytes);
    setInterval(() => this.meter.refresh(), SANDBOXES_MS).unref();
    setInterval(() => {
      this.#cpusUsed = this.machine.cpusUsed();
    }, CPU_MS).unref();
    const program = findOnPath("nvidia-smi");
    if (program) void this.#watchGpus(program, log, true);
  }

  memoryBytes(): number {
    return this.machine.memoryBytes(() => this.meter.memoryBytes);
  }

  report(): NodeResources {
    const { scope, memoryLimitBytes, cpus } = this.machine;
    const memory = { memory_bytes: this.memoryBytes(), memory_limit_bytes: memoryLimitBytes };
    return {
      scope,
      ...memory,
      cpus_used: this.#cpusUsed,
      cpus,
      gpus: this.#gpus.gpus,
      sandboxes: this.meter.list(this.#gpus),
    };
  }

  async #watchGpus(program: string, log: Logger, worked: boolean): Promise<void> {
    const sample = await sampleGpus(program).catch((error) => {
      if (worked) log.warn({ reason: messageOf(error) }, "nvidia-smi failed");
    });
    this.#gpus = sample ?? { gpus: [], processes: [] };
    setTimeout(() => void this.#watchGpus(program, log, !!sample), GPUS_MS).unref();
  }
}
