import { access, constants, mkdir, readFile, writeFile } from "node:fs/promises";
import { basename, dirname, join, relative } from "node:path";

export const LIMITING_CONTROLLERS = ["memory", "pids", "cpu"] as const;
/** Only version 1 has a controller for freezing. Under version 2, every cgroup can. */
const CONTROLLERS = [...LIMITING_CONTROLLERS, "freezer"] as const;
export type Controller = (typeof CONTROLLERS)[number];

/** A cgroup's folder. Version 1 has a hierarchy for each controller; version 2 has one for all. */
export interface CgroupFolder {
  version: 1 | 2;
  path: string;
  controllers: Controller[];
}

/** Where we move to under version 2, which lets a cgroup have either processes or limited children. */
const OWN_LEAF = "dormouse.node";

const among = (names: string[]): Controller[] => CONTROLLERS.filter((controller) => names.includes(controller));

export const readWords = async (file: string): Promise<string[]> => (await readFile(file, "utf8")).match(/\S+/g) ?? [];

/** Our own cgroups, given /proc/self/cgroup and /proc/self/mountinfo. These name no controllers for version 2. */
export function ownCgroups(memberships: string, mountinfo: string): CgroupFolder[] {
  const mounts = [...mountinfo.matchAll(/^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$/gm)];
  return [...memberships.matchAll(/^\d+:([^:]*):(.+)$/gm)].flatMap(([, names = "", own = ""]): CgroupFolder[] => {
    const version = names === "" ? 2 : 1;
    const controllers = among(names.split(","));
    for (const [, root = "", mountPoint = "", type, options = ""] of mounts) {
      const matches =
        version === 2 ? type === "cgroup2" : among(options.split(",")).some((name) => controllers.includes(name));
      const below = relative(root, own);
      if (matches && ![root, own].some((path) => path.startsWith("/..")) && !below.startsWith(".."))
        return [{ version, path: join(mountPoint, below), controllers }];
    }
    return [];
  });
}

/** The controllers that children of this version 2 cgroup get. We hand them down only in a cgroup that is ours alone. */
async function handDownControllers(path: string): Promise<Controller[]> {
  const subtreeControl = join(path, "cgroup.subtree_control");
  const handedDown = among(await readWords(subtreeControl));
  if (handedDown.length > 0) return handedDown;
  const available = among(await readWords(join(path, "cgroup.controllers")));
  const members = await readWords(join(path, "cgroup.procs"));
  if (available.length === 0 || members.some((pid) => Number(pid) !== process.pid)) return [];
  await mkdir(join(path, OWN_LEAF), { recursive: true });
  await writeFile(join(path, OWN_LEAF, "cgroup.procs"), String(process.pid));
  await writeFile(subtreeControl, available.map((controller) => `+${controller}`).join(" "));
  return available;
}

async function asParent(own: CgroupFolder): Promise<CgroupFolder> {
  const path = basename(own.path) === OWN_LEAF ? dirname(own.path) : own.path;
  await access(path, constants.W_OK);
  return own.version === 1 ? own : { version: 2, path, controllers: await handDownControllers(path) };
}

/** Those of our own cgroups beneath which we may make limited ones. */
export async function findCgroupParents(): Promise<CgroupFolder[]> {
  const memberships = await readFile("/proc/self/cgroup", "utf8");
  const own = ownCgroups(memberships, await readFile("/proc/self/mountinfo", "utf8"));
  const attempts = await Promise.allSettled(own.map(asParent));
  return attempts
    .flatMap((attempt) => (attempt.status === "fulfilled" ? [attempt.value] : []))
    .filter(({ controllers }) => controllers.length > 0);
}
