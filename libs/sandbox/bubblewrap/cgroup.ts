import { readlinkSync } from "node:fs";
import { mkdir, readdir, readFile, rmdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { cgroupMemoryBytes } from "../cgroup-usage.ts";
import type { LimitHits, SandboxLimits } from "../driver.ts";
import { type CgroupFolder, type Controller, readWords } from "./cgroup-parents.ts";
import { killIfRunning, startTimeOf } from "./processes.ts";

const CPU_PERIOD_US = 100_000;
const FREEZE_TRIES = 1000;
const FREEZE_POLL_MS = 2;
const REMOVE_TRIES = 200;
const REMOVE_RETRY_MS = 10;

/** An optional setting may be refused: swap may not be accounted, and version 1 takes no quota above the parent's. */
type Setting = [file: string, value: string | number, optional?: "optional"];

function settingsFor({ version, controllers }: CgroupFolder, limits: SandboxLimits): Setting[] {
  const cpuQuota = Math.round(limits.cpus * CPU_PERIOD_US);
  const pids: Setting[] = [["pids.max", limits.processes]];
  const settings: Partial<Record<Controller, Setting[]>> =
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
  return controllers.flatMap((controller) => settings[controller] ?? []);
}

const FREEZERS = {
  1: { control: "freezer.state", freeze: "FROZEN", thaw: "THAWED", state: "freezer.state", isFrozen: /^FROZEN/ },
  2: { control: "cgroup.freeze", freeze: "1", thaw: "0", state: "cgroup.events", isFrozen: /^frozen 1/m },
};

/** A pid means something only in its own namespace, and nodes in several containers may share a cgroup. */
const namePrefix = (): string => `dormouse-${readlinkSync("/proc/self/ns/pid").replace(/\D/g, "")}-`;

/** How the name of each of this node's cgroups begins. */
export const ownCgroupPrefix = (): string => `${namePrefix()}${process.pid}-${startTimeOf(process.pid)}-`;

async function removeFolder({ path, controllers }: CgroupFolder): Promise<void> {
  for (let tries = 1; ; tries++) {
    try {
      for (const pid of await readWords(join(path, "cgroup.procs"))) if (pid !== "0") killIfRunning(Number(pid));
      if (controllers.includes("freezer")) await writeFile(join(path, FREEZERS[1].control), FREEZERS[1].thaw);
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
  const orphans: CgroupFolder[] = [];
  for (const parent of parents)
    for (const name of await readdir(parent.path)) {
      const [, pid, startTime] = pattern.exec(name) ?? [];
      if (pid && startTimeOf(Number(pid)) !== startTime) orphans.push({ ...parent, path: join(parent.path, name) });
    }
  // Together, since a frozen sandbox leaves none of its folders until one of them is thawed.
  await Promise.all(orphans.map(removeFolder));
}

/** One sandbox's cgroup, with a folder beneath each parent. It is named after its node, so that orphans can be told. */
export class Cgroup {
  readonly #folders: CgroupFolder[];
  readonly #freezer: CgroupFolder | undefined;

  constructor(parents: CgroupFolder[], sandboxId: string) {
    const name = ownCgroupPrefix() + sandboxId;
    this.#folders = parents.map((parent) => ({ ...parent, path: join(parent.path, name) }));
    this.#freezer = this.#folderOf("freezer") ?? this.#folders.find(({ version }) => version === 2);
  }

  get canFreeze(): boolean {
    return this.#freezer !== undefined;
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

  async freeze(): Promise<void> {
    if (!this.#freezer) return;
    const { path, version } = this.#freezer;
    const { control, freeze, state, isFrozen } = FREEZERS[version];
    for (let tries = 0; tries < FREEZE_TRIES; tries++) {
      // Asked again each time: version 1 misses a process that goes to sleep just as it is asked.
      await writeFile(join(path, control), freeze);
      if (isFrozen.test(await readFile(join(path, state), "utf8"))) return;
      await sleep(FREEZE_POLL_MS);
    }
    await this.thaw();
    throw new Error("its processes did not stop in time");
  }

  async thaw(): Promise<void> {
    if (!this.#freezer) return;
    const { control, thaw } = FREEZERS[this.#freezer.version];
    await writeFile(join(this.#freezer.path, control), thaw);
  }

  async hits(): Promise<LimitHits> {
    const memoryEvents = this.#folderOf("memory")?.version === 1 ? "memory.oom_control" : "memory.events";
    return {
      memory: await this.#count("memory", memoryEvents, /^oom_kill (\d+)/m),
      processes: await this.#count("pids", "pids.events", /^max (\d+)/m),
    };
  }

  /** Undefined if it does not count memory. */
  memoryBytes(): number | undefined {
    const folder = this.#folderOf("memory");
    return folder && cgroupMemoryBytes(folder);
  }

  async remove(): Promise<void> {
    await Promise.all(this.#folders.map(removeFolder));
  }

  async #count(controller: Controller, file: string, pattern: RegExp): Promise<number> {
    const folder = this.#folderOf(controller);
    const events = folder ? await readFile(join(folder.path, file), "utf8").catch(() => "") : "";
    return Number(pattern.exec(events)?.[1] ?? 0);
  }

  #folderOf(controller: Controller): CgroupFolder | undefined {
    return this.#folders.find(({ controllers }) => controllers.includes(controller));
  }
}
