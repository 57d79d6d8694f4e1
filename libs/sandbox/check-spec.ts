import { posix } from "node:path";
import { DormouseError } from "../protocol/errors.ts";
import { WORKSPACE_ROOT } from "../protocol/workspace.ts";
import type { SandboxLimits, SandboxSpec } from "./driver.ts";
import { OWN_FOLDER } from "./inside.ts";

/** Below these Node cannot start. To the kernel, a tmpfs of size 0 has no limit. */
const MINIMUM: SandboxLimits = { memoryBytes: 32 * 1024 * 1024, cpus: 0.01, processes: 16, diskBytes: 4096 };
const RESERVED = ["/dev", "/proc", "/sys", "/tmp", WORKSPACE_ROOT, OWN_FOLDER];

export function checkSpec({ limits, mounts = [] }: SandboxSpec): void {
  for (const name of Object.keys(MINIMUM) as (keyof SandboxLimits)[]) {
    const [kind, isKind] = name === "cpus" ? ["number", Number.isFinite] : ["whole number", Number.isSafeInteger];
    if (!isKind(limits[name]) || limits[name] < MINIMUM[name])
      throw new DormouseError(
        "invalid_config",
        `The sandbox limit ${name} must be a ${kind} of at least ${MINIMUM[name]}, not ${limits[name]}`,
      );
  }
  for (const { source, target } of mounts) {
    const top = `/${posix.normalize(target).split("/")[1]}`;
    if (![source, target].every(posix.isAbsolute) || top === "/" || RESERVED.includes(top))
      throw new DormouseError(
        "invalid_config",
        `Cannot mount ${source} at ${target}: both must be absolute, and the target neither / nor in ${RESERVED.join(", ")}`,
      );
  }
}
