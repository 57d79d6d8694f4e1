import { accessSync, constants, writeFileSync } from "node:fs";
import { mkdir, readdir, rmdir } from "node:fs/promises";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { figuresIn, readKernelFile } from "../../libs/sandbox/cgroup-usage.ts";
import { cgroupsOfThisProcess } from "../../services/pool-manager/resources/container.ts";
import { until } from "./fleet.ts";

const own = cgroupsOfThisProcess().find(({ controllers }) => controllers.includes("memory"))?.path;

/** It takes a version 1 memory cgroup that we may write to. */
export function canConfine(): boolean {
  try {
    accessSync(own, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** Restarts a fleet's only node in a memory cgroup beneath ours, as in a container. Its sandboxes' cgroups go inside. */
export async function confineNode(fleet, limitBytes: number) {
  const [node] = fleet.services["pool-manager"];
  const path = join(own, `confined-node-${process.pid}`);
  const read = (file) => readKernelFile(path, file);
  const moveTo = (cgroup) => writeFileSync(join(cgroup, "cgroup.procs"), String(process.pid));
  await node.child.stop();
  await mkdir(path);
  writeFileSync(join(path, "memory.limit_in_bytes"), String(limitBytes));
  // A child is born in its parent's cgroup, and V8 sizes its heap before the child could be moved.
  moveTo(path);
  const restarted = node.restart();
  await setImmediate();
  moveTo(own);
  await restarted;
  const { pid } = node.child;
  // A sandbox's own cgroup goes with it, so only the node's log keeps its death.
  let deaths = 0;
  const watch = setInterval(() => {
    if (/"cause":"(memory|crash)"/.test(node.child.output)) deaths++;
  }, 100);

  const died = node.child.exited.then(({ signal }) => Promise.reject(new Error(`the node ended with ${signal}`)));
  died.catch(() => {});

  return {
    /** Rejects when the node ends, after which a task would wait for ever. */
    died,
    /** With page cache, by the kernel's own record. */
    peakBytes: () => Number(read("memory.max_usage_in_bytes")),
    /** Whether the node or a sandbox of its has died. */
    wasKilled: () => deaths > 0 || node.child.pid !== pid || figuresIn(read("memory.oom_control")).oom_kill > 0,
    async remove() {
      clearInterval(watch);
      await node.child.stop();
      await until(async () => {
        for (const entry of await readdir(path, { withFileTypes: true }))
          if (entry.isDirectory()) await rmdir(join(path, entry.name)).catch(() => {});
        return rmdir(path).then(
          () => true,
          () => false,
        );
      }, "the node's cgroup to empty");
    },
  };
}
