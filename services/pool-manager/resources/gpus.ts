import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { GpuUsage } from "../../../libs/protocol/resources.ts";
import { readKernelFile } from "../../../libs/sandbox/cgroup-usage.ts";

const TIMEOUT_MS = 5000;
const MiB = 1024 * 1024;

export interface GpuSample {
  gpus: GpuUsage[];
  /** `cgroups` is the process's own list of them, in which a container's id appears. */
  processes: { cgroups: string; bytes: number }[];
}

/** What a card does not know, it gives as words in brackets. */
const scaled = (text: string | undefined, factor: number): number | undefined =>
  /^\d+(\.\d+)?$/.test(text ?? "") ? Number(text) * factor : undefined;

/** `program` is the path of nvidia-smi. */
export async function sampleGpus(program: string): Promise<GpuSample> {
  const query = async (what: string): Promise<string[][]> => {
    const options = { timeout: TIMEOUT_MS, killSignal: "SIGKILL" } as const;
    const { stdout } = await promisify(execFile)(program, [what, "--format=csv,noheader,nounits"], options);
    return (stdout.match(/^\d+, .*/gm) ?? []).map((line) => line.split(", "));
  };
  // The name comes last, since it may have a comma.
  const cards = await query("--query-gpu=index,utilization.gpu,memory.used,memory.total,name");
  const processes = await query("--query-compute-apps=pid,used_memory");
  return {
    gpus: cards.map(([index, busy, used, total, ...name]) => ({
      index: Number(index),
      name: name.join(", "),
      busy: scaled(busy, 0.01),
      memory_bytes: scaled(used, MiB),
      memory_limit_bytes: scaled(total, MiB),
    })),
    processes: processes.map(([pid, used]) => ({
      cgroups: readKernelFile(`/proc/${pid}/cgroup`),
      bytes: scaled(used, MiB) ?? 0,
    })),
  };
}
