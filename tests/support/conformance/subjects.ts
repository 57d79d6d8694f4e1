/** The drivers under test, each with what it can do and with ways to look at its sandboxes from outside. */

import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { ensureProgram } from "../../../libs/local/programs.ts";
import { findCgroupParents } from "../../../libs/sandbox/bubblewrap/cgroup-parents.ts";
import { runtimeBinds } from "../../../libs/sandbox/bubblewrap/runtime.ts";
import { reachablePath } from "../../../libs/sandbox/bubblewrap/user.ts";
import { hostFolder } from "./guest.ts";

export const cgroupParents = await findCgroupParents();

export function readProcess(pid, file) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

export const hostProcessesWith = (marker) =>
  readdirSync("/proc").filter((pid) => readProcess(pid, "cmdline").includes(marker));

export const cgroupsOf = (id) =>
  cgroupParents.flatMap(({ path }) => readdirSync(path).flatMap((name) => (name.endsWith(id) ? join(path, name) : [])));

const limits = (controller) => cgroupParents.some(({ controllers }) => controllers.includes(controller));

const isThrottled = (cgroup) =>
  existsSync(join(cgroup, "cpu.stat")) && /nr_throttled [1-9]/.test(readFileSync(join(cgroup, "cpu.stat"), "utf8"));

export const BUBBLEWRAP = {
  name: "bubblewrap",
  settings: { rootFolders: {} },
  countsHits: limits("memory") && limits("pids"),
  heldFor: async (id) => cgroupsOf(id),
  wasThrottled: limits("cpu") && (async (id) => cgroupsOf(id).some(isThrottled)),
};

/** A user who may make no cgroups. Only root can become one. */
export async function bubblewrapOfOrdinaryUser() {
  // Our own programs and libraries may lie in root's home. The C library must stay where the loader looks.
  const files = new Map([...(await runtimeBinds())].map(([inside, path]) => [basename(inside), path]));
  files.set("bwrap", await reachablePath((await ensureProgram("bwrap")).path)).delete("libc.so.6");
  const folder = join(hostFolder, "programs");
  mkdirSync(folder);
  for (const [name, path] of files) symlinkSync(path, join(folder, name));
  const env = { PATH: `${folder}:/usr/bin:/bin`, LD_LIBRARY_PATH: folder, OPENSSL_CONF: "/dev/null" };
  const user = { execPath: join(folder, "node"), env, uid: 54321, gid: 54321 };
  return { ...BUBBLEWRAP, user, countsHits: false, wasThrottled: false };
}

/** `name` is docker or gvisor. */
export async function onEngine(name, { url, image }) {
  const docker = (await import("../../../libs/sandbox/docker/engine.ts")).connect(url);
  return {
    name,
    docker,
    settings: { docker: { url, image, gvisorRuntime: "runsc" } },
    countsHits: name === "docker",
    heldFor: (id) => docker.listContainers({ all: true, filters: { name: [id] } }),
    wasThrottled: async (id) =>
      (await docker.getContainer(id).stats({ stream: false })).cpu_stats.throttling_data.throttled_periods > 0,
  };
}
