import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { open } from "node:fs/promises";
import { DormouseError } from "../../protocol/errors.ts";
import type { Sandbox, SandboxDriver, SandboxLimits, SandboxSpec } from "../driver.ts";
import { adviceFor } from "./advice.ts";
import { Cgroup, ownCgroupPrefix, removeOrphanCgroups } from "./cgroup.ts";
import { startJanitor } from "./cgroup-janitor.ts";
import { type CgroupFolder, CONTROLLERS, findCgroupParents } from "./cgroup-parents.ts";
import { runtimeBinds } from "./runtime.ts";
import { type Host, type Log, launchSandbox } from "./sandbox.ts";
import { seccompFilter } from "./seccomp.ts";
import { reachablePath } from "./user.ts";

const MiB = 1024 * 1024;
/** An empty script: if Node runs it and exits with 0, this machine can run sandboxes. */
const TRIAL: SandboxSpec = {
  script: "/dev/null",
  limits: { memoryBytes: 256 * MiB, cpus: 1, processes: 64, diskBytes: MiB },
};
const TRIAL_TIMEOUT_MS = 30_000;
/** Below these Node cannot start. To the kernel, a tmpfs of size 0 has no limit. */
const MINIMUM: SandboxLimits = { memoryBytes: 32 * MiB, cpus: 0.01, processes: 16, diskBytes: 4096 };

type Machine = Host & { cgroupParents: CgroupFolder[] };

function assertUsable(limits: SandboxLimits): void {
  for (const name of Object.keys(MINIMUM) as (keyof SandboxLimits)[]) {
    const [kind, isKind] = name === "cpus" ? ["number", Number.isFinite] : ["whole number", Number.isSafeInteger];
    if (!isKind(limits[name]) || limits[name] < MINIMUM[name])
      throw new DormouseError(
        "invalid_config",
        `The sandbox limit ${name} must be a ${kind} of at least ${MINIMUM[name]}, not ${limits[name]}`,
      );
  }
}

/** Runs our own Node in Linux namespaces. Needs no daemon and no root. */
export class BubblewrapDriver implements SandboxDriver {
  readonly name = "bubblewrap";
  readonly #bwrapPath: string;
  readonly #log: Log;
  #machine: Promise<Machine> | undefined;

  constructor({ bwrapPath, log }: { bwrapPath: string; log: Log }) {
    this.#bwrapPath = bwrapPath;
    this.#log = log;
  }

  async prepare(): Promise<void> {
    const { cgroupParents, bwrapPath } = await this.#inspected();
    await removeOrphanCgroups(cgroupParents).catch((err) =>
      this.#log.warn({ err }, "could not remove the cgroups of dead nodes"),
    );
    const trial = await this.start(TRIAL);
    const deadline = setTimeout(() => trial.destroy(), TRIAL_TIMEOUT_MS);
    const { detail, stderr } = await trial.exited;
    clearTimeout(deadline);
    if (detail === "exited with code 0") return;
    const failure = `${stderr.trim()} (${detail})`.trim();
    throw new DormouseError("unavailable", `Could not start a sandbox: ${failure}\n${adviceFor(failure, bwrapPath)}`);
  }

  async start({ script, limits }: SandboxSpec): Promise<Sandbox> {
    assertUsable(limits);
    const host = await this.#inspected();
    const id = randomUUID();
    const cgroup = new Cgroup(host.cgroupParents, id);
    // By descriptor, since the sandbox's user may not be able to reach the path.
    const file = await open(script);
    try {
      await cgroup.create(limits);
      return await launchSandbox({ id, host, scriptFd: file.fd, limits, cgroup, log: this.#log });
    } catch (error) {
      await cgroup.remove();
      throw error;
    } finally {
      await file.close();
    }
  }

  #inspected(): Promise<Machine> {
    this.#machine ??= this.#inspect();
    return this.#machine;
  }

  async #inspect(): Promise<Machine> {
    if (process.platform !== "linux")
      throw new DormouseError("unavailable", "bubblewrap sandboxes need Linux. Use a Linux virtual machine.");
    if (!existsSync(this.#bwrapPath))
      throw new DormouseError(
        "unavailable",
        `bubblewrap is not at ${this.#bwrapPath}. Install it, for example with: sudo apt-get install bubblewrap`,
      );
    const cgroupParents = await findCgroupParents();
    const missing = CONTROLLERS.filter((name) => !cgroupParents.some(({ controllers }) => controllers.includes(name)));
    if (missing.length > 0)
      this.#log.warn(
        { missing },
        "cannot make cgroups for sandboxes: without one, memory is polled and CPU is not capped. Run the node in a cgroup of its own (systemd: Delegate=yes)",
      );
    const parents = cgroupParents.map(({ path }) => path);
    if (parents.length > 0)
      startJanitor(ownCgroupPrefix(), parents, (err) => this.#log.warn({ err }, "could not start the cgroup janitor"));
    return {
      bwrapPath: await reachablePath(this.#bwrapPath),
      binds: await runtimeBinds(),
      seccomp: seccompFilter(process.arch),
      cgroupParents,
    };
  }
}
