import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { open, readFile } from "node:fs/promises";
import { DormouseError } from "../../protocol/errors.ts";
import { checkSpec } from "../check-spec.ts";
import type { Log, Sandbox, SandboxDriver, SandboxSpec } from "../driver.ts";
import { adviceFor } from "./advice.ts";
import { Cgroup, ownCgroupPrefix, removeOrphanCgroups } from "./cgroup.ts";
import { startJanitor } from "./cgroup-janitor.ts";
import { type CgroupFolder, findCgroupParents, LIMITING_CONTROLLERS } from "./cgroup-parents.ts";
import { folderRoot, hostProgramsRoot, nodeRoot, type Root } from "./root.ts";
import { type Host, launchSandbox } from "./sandbox.ts";
import { seccompFilter } from "./seccomp.ts";
import { reachablePath } from "./user.ts";

const MiB = 1024 * 1024;
/** An empty script: if Node runs it and exits with 0, this machine can run sandboxes. */
const TRIAL: SandboxSpec = {
  kind: "agent",
  script: "/dev/null",
  limits: { memoryBytes: 256 * MiB, cpus: 1, processes: 64, diskBytes: MiB },
};
const TRIAL_TIMEOUT_MS = 30_000;

type Machine = Host & { cgroupParents: CgroupFolder[] };

interface Options {
  bwrapPath: string;
  /** Unpacked images, by name. */
  rootFolders?: Record<string, string>;
  log: Log;
}

/** Runs our own Node in Linux namespaces. Needs no daemon and no root. */
export class BubblewrapDriver implements SandboxDriver {
  readonly name = "bubblewrap";
  readonly #bwrapPath: string;
  readonly #log: Log;
  readonly #rootFolders: Map<string, string>;
  readonly #defaultRoots: Partial<Record<SandboxSpec["kind"], Promise<Root>>> = {};
  #machine: Promise<Machine> | undefined;

  constructor({ bwrapPath, rootFolders = {}, log }: Options) {
    this.#rootFolders = new Map(Object.entries(rootFolders));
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

  async ensureImage(image: string | undefined): Promise<void> {
    if (image !== undefined) await this.#rootOfImage(image);
  }

  async start(spec: SandboxSpec, signal?: AbortSignal): Promise<Sandbox> {
    checkSpec(spec);
    if (spec.gpus)
      throw new DormouseError("invalid_config", "bubblewrap sandboxes cannot have GPUs. Use the driver docker.");
    const host = await this.#inspected();
    const root = await (spec.image === undefined ? this.#defaultRoot(spec.kind) : this.#rootOfImage(spec.image));
    const id = randomUUID();
    const cgroup = new Cgroup(host.cgroupParents, id);
    // By descriptor, since the sandbox's user may not be able to reach the path.
    const file = await open(spec.script);
    try {
      await cgroup.create(spec.limits);
      signal?.throwIfAborted();
      return await launchSandbox({ id, host, spec, root, scriptFd: file.fd, cgroup, log: this.#log });
    } catch (error) {
      await cgroup.remove();
      throw error;
    } finally {
      await file.close();
    }
  }

  #defaultRoot(kind: SandboxSpec["kind"]): Promise<Root> {
    this.#defaultRoots[kind] ??= (kind === "agent" ? nodeRoot() : hostProgramsRoot()).catch((error) => {
      delete this.#defaultRoots[kind];
      throw error;
    });
    return this.#defaultRoots[kind];
  }

  #rootOfImage(image: string): Promise<Root> {
    const folder = this.#rootFolders.get(image);
    if (folder !== undefined) return folderRoot(image, folder);
    throw new DormouseError(
      "invalid_config",
      `bubblewrap has no root folder for the image ${image}. Unpack it and name the folder in the setting rootFolders, or use the driver docker.`,
    );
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
    const missing = LIMITING_CONTROLLERS.filter(
      (name) => !cgroupParents.some(({ controllers }) => controllers.includes(name)),
    );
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
      seccomp: { agent: seccompFilter("agent", process.arch), code: seccompFilter("code", process.arch) },
      maxOpenFiles: Number(/^Max open files +\S+ +(\d+)/m.exec(await readFile("/proc/self/limits", "utf8"))?.[1]),
      cgroupParents,
    };
  }
}
