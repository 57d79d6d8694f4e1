import { cpus, freemem, totalmem } from "node:os";
import type { NodeResources } from "../../../libs/protocol/resources.ts";
import type { CgroupFolder } from "../../../libs/sandbox/bubblewrap/cgroup-parents.ts";
import { cgroupMemoryBytes, readKernelFile } from "../../../libs/sandbox/cgroup-usage.ts";
import { cgroupCpuMs, cgroupsOfThisProcess, type Limited, tightest } from "./container.ts";
import { CpuRate } from "./cpu-rate.ts";

const hostCpuMs = (): number =>
  cpus().reduce((sum, { times }) => sum + times.user + times.nice + times.sys + times.irq, 0);

/** Without mapped files, which can be dropped. */
function ownBytes(): number {
  const kibibytes = /^RssAnon:\s+(\d+)/m.exec(readKernelFile("/proc/self/status"))?.[1];
  return kibibytes ? Number(kibibytes) * 1024 : process.memoryUsage.rss();
}

/** What this node has to run on: its container if that is limited, or else the host. */
export class Machine {
  readonly scope: NodeResources["scope"];
  readonly memoryLimitBytes: number;
  readonly cpus: number;
  readonly #memory: Limited | undefined;
  readonly #cpu: Limited | undefined;
  readonly #cpuRate: CpuRate;

  /** `memoryBytes` is the setting, which takes the place of what is found. */
  constructor(memoryBytes: number | undefined, own: CgroupFolder[] = cgroupsOfThisProcess()) {
    this.#memory = tightest(own, "memory", totalmem());
    this.#cpu = tightest(own, "cpu", cpus().length);
    this.memoryLimitBytes = memoryBytes ?? this.#memory?.limit ?? totalmem();
    this.cpus = this.#cpu?.limit ?? cpus().length;
    // Only Linux counts page cache as free.
    if (memoryBytes !== undefined || process.platform !== "linux") this.scope = "node";
    else this.scope = this.#memory ? "container" : "host";
    this.#cpuRate = new CpuRate(this.#cpuMs());
  }

  memoryBytes(sandboxesBytes: () => number): number {
    if (this.scope === "node") return ownBytes() + sandboxesBytes();
    return this.#memory ? cgroupMemoryBytes(this.#memory) : this.memoryLimitBytes - freemem();
  }

  /** Since the last call. */
  cpusUsed(): number {
    return this.#cpuRate.read(this.#cpuMs());
  }

  #cpuMs(): number {
    return (this.#cpu && cgroupCpuMs(this.#cpu)) ?? hostCpuMs();
  }
}
