/** The cgroups that limit this node, if any do. */

import { dirname } from "node:path";
import { type CgroupFolder, type Controller, ownCgroups } from "../../../libs/sandbox/bubblewrap/cgroup-parents.ts";
import { figuresIn, readKernelFile } from "../../../libs/sandbox/cgroup-usage.ts";

export type Limited = CgroupFolder & { limit: number };

/** Each gives NaN or less than 1 for no limit. */
const LIMITS = {
  memory: ({ path, version }: CgroupFolder): number =>
    Number(readKernelFile(path, version === 1 ? "memory.limit_in_bytes" : "memory.max")),
  cpu({ path, version }: CgroupFolder): number {
    const files = version === 1 ? ["cpu.cfs_quota_us", "cpu.cfs_period_us"] : ["cpu.max"];
    const [quota, period] = files.flatMap((file) => readKernelFile(path, file).trim().split(" "));
    return Number(quota) / Number(period);
  },
} satisfies Partial<Record<Controller, unknown>>;

export const cgroupsOfThisProcess = (): CgroupFolder[] =>
  ownCgroups(readKernelFile("/proc/self/cgroup"), readKernelFile("/proc/self/mountinfo"));

/** The lowest limit among these cgroups and those above them, if it is below what the machine has. */
export function tightest(own: CgroupFolder[], controller: keyof typeof LIMITS, machine: number): Limited | undefined {
  const start = own.find(({ controllers }) => controllers.includes(controller)) ?? own.find((it) => it.version === 2);
  let found: Limited | undefined;
  for (let folder = start; folder && folder.path !== "/"; folder = { ...folder, path: dirname(folder.path) }) {
    const limit = LIMITS[controller](folder);
    if (limit > 0 && limit < (found?.limit ?? machine)) found = { ...folder, limit };
  }
  return found;
}

/** Undefined under version 1 where `cpuacct` is mounted apart from `cpu`. */
export function cgroupCpuMs({ path, version }: CgroupFolder): number | undefined {
  const microseconds =
    version === 1
      ? Number(readKernelFile(path, "cpuacct.usage")) / 1000
      : figuresIn(readKernelFile(path, "cpu.stat")).usage_usec;
  return microseconds ? microseconds / 1000 : undefined;
}
