import { readlinkSync } from "node:fs";
import { mkdir, readdir, readFile, rmdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { SandboxLimits } from "../driver.ts";
import { type CgroupFolder, type Controller, readWords } from "./cgroup-parents.ts";
import { killIfRunning, startTimeOf } from "./processes.ts";

const CPU_PERIOD_US = 100_000;
const REMOVE_TRIES = 200;
const REMOVE_RETRY_MS = 10;

/** An optional setting may be refused: swap may not be accounted, and version 1 takes no quota above the parent's. */
type Setting = [file: string, value: string | number, optional?: "optional"];

function settingsFor({ version, controllers }: CgroupFolder, limits: SandboxLimits): Setting[] {
  const cpuQuota = Math.round(limits.cpus * CPU_PERIOD_US);
  const pids: Setting[] = [["pids.max", limits.processes]];
  const settings: Record<Controller, Setting[]> =
    version === 1
      ? {
          pids,
          cpu: [["cpu.cfs_quota_us", cpuQuota, "optional"]],
          memory: [
            ["memory.limit_in_bytes", limits.memoryBytes],
            ["memory.memsw.limit_in_bytes", limits.memoryBytes, "optional"],
          ],
        }
      : {
          pids,
          cpu: [["cpu.max", `${cpuQuota} ${CPU_PERIOD_US}`]],
          memory: [
            ["memory.max", limits.memoryBytes],
            ["memory.swap.max", 0, "optional"],
          ],
        };
  return controllers.flatMap((controller) => settings[controller]);
}

/** A pid means something only in its own namespace, and nodes in several containers may share a cgroup. */
const namePrefix = (): string => `dormouse-${readlinkSync("/proc/self/ns/pid").replace(/\D/g, "")}-`;

/** How the name of each of this node's cgroups begins. */
export const ownCgroupPrefix = (): string => `${namePrefix()}${process.pid}-${startTimeOf(process.pid)}-`;

async function removeFolder(path: string): Promise<void> {
  for (let tries = 1; ; tries++) {
    try {
      for (const pid of await readWords(join(path, "cgroup.procs"))) if (pid !== "0") killIfRunning(Number(pid));
      return await rmdir(path);
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code === "ENOENT" || code === "ENODEV") return;
      if (code !== "EBUSY" || tries === REMOVE_TRIES) throw error;
      await sleep(REMOVE_RETRY_MS);
    }
  }
}

/** Removes the cgroups of nodes that have died, and whatever still runs in them. */
export async function removeOrphanCgroups(parents: CgroupFolder[]): Promise<void> {
  const pattern = new RegExp(`^${namePrefix()}(\\d+)-(\\d+)-`);
  for (const { path } of parents)
    for (const name of await readdir(path)) {
      const [, pid, startTime] = pattern.exec(name) ?? [];
      if (pid && startTimeOf(Number(pid)) !== startTime) await removeFolder(join(path, name));
    }
}

/** One sandbox's cgroup, with a folder beneath each parent. It is named after its node, so that orphans can be told. */
export class Cgroup {
  readonly #folders: CgroupFolder[];

  constructor(parents: CgroupFolder[], sandboxId: string) {
    const name = ownCgroupPrefix() + sandboxId;
    this.#folders = parents.map((parent) => ({ ...parent, path: join(parent.path, name) }));
  }

  limits(controller: Controller): boolean {
    return this.#folderOf(controller) !== undefined;
  }

  async create(limits: SandboxLimits): Promise<void> {
    for (const folder of this.#folders) {
      await mkdir(folder.path);
      for (const [file, value, optional] of settingsFor(folder, limits))
        await writeFile(join(folder.path, file), String(value)).catch((error) => {
          if (!optional) throw error;
        });
    }
  }

  /** One folder at a time: a move waits for the kernel, and holds a thread of Node's small pool meanwhile. */
  async add(pid: number): Promise<void> {
    for (const { path } of this.#folders) await writeFile(join(path, "cgroup.procs"), String(pid));
  }

  async sawOomKill(): Promise<boolean> {
    const folder = this.#folderOf("memory");
    if (!folder) return false;
    const events = join(folder.path, folder.version === 1 ? "memory.oom_control" : "memory.events");
    return /^oom_kill [1-9]/m.test(await readFile(events, "utf8").catch(() => ""));
  }

  async remove(): Promise<void> {
    await Promise.all(this.#folders.map(({ path }) => removeFolder(path)));
  }

  #folderOf(controller: Controller): CgroupFolder | undefined {
    return this.#folders.find(({ controllers }) => controllers.includes(controller));
  }
}
