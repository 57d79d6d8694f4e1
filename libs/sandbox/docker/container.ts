import { posix } from "node:path";
import type Docker from "dockerode";
import type { SandboxSpec } from "../driver.ts";
import { HOSTNAME, KINDS, NOBODY, OWN_FOLDER, writableFolders } from "../inside.ts";
import { seccompProfile } from "./seccomp.ts";

/** The launcher's shells and `cat`. */
const LAUNCHER_PROCESSES = 5;
/** On the host, gVisor has threads of its own, and more for each process inside. */
const GVISOR_THREADS = { own: 256, perProcess: 4 };

export interface Placement {
  image: Docker.ImageInspectInfo;
  /** gVisor's, or none for the engine's default. */
  runtime: string | undefined;
  engineCpus: number;
  command: string[];
  scriptBytes: number;
  labels: Record<string, string>;
}

function tmpfsOf(spec: SandboxSpec, { image, scriptBytes }: Placement): Record<string, string> {
  const owned = `nosuid,nodev,uid=${NOBODY},gid=${NOBODY},mode=755`;
  const targets = (spec.mounts ?? []).map(({ target }) => posix.resolve(target));
  // Left uncovered, each VOLUME of the image would be a writable folder on the engine's disk.
  const volumes = Object.keys(image.Config.Volumes ?? {}).map((path) => posix.resolve("/", path));
  return Object.fromEntries([
    ...volumes.filter((path) => !targets.includes(path)).map((path) => [path, "ro,size=4096"]),
    [OWN_FOLDER, `${owned},size=${Math.max(1, scriptBytes)}`],
    ...writableFolders(spec).map(([path, bytes]) => [path, `exec,${owned},size=${bytes}`]),
  ]);
}

function resourcesOf({ kind, limits, gpus }: SandboxSpec, { runtime, engineCpus }: Placement): Docker.HostConfig {
  const ulimit = (Name: string, limit: number) => ({ Name, Soft: limit, Hard: limit });
  const processes = limits.processes + LAUNCHER_PROCESSES;
  return {
    Memory: limits.memoryBytes,
    // Memory and swap together.
    MemorySwap: limits.memoryBytes,
    NanoCpus: Math.round(Math.min(limits.cpus, engineCpus) * 1e9),
    PidsLimit: runtime ? GVISOR_THREADS.own + GVISOR_THREADS.perProcess * processes : processes,
    Ulimits: [
      ulimit("core", 0),
      ulimit("nofile", KINDS[kind].openFiles),
      // gVisor counts this within the sandbox. Linux would count the user's processes in all containers.
      ...(runtime ? [ulimit("nproc", processes)] : []),
    ],
    DeviceRequests: gpus ? [{ Driver: "", Count: gpus === "all" ? -1 : gpus, Capabilities: [["gpu"]] }] : [],
  };
}

/** Of the image, only its files and variables count. */
export function containerOptions(spec: SandboxSpec, placement: Placement): Docker.ContainerCreateOptions {
  const { cwd, environment } = KINDS[spec.kind];
  // NVIDIA's runtime, if it is the default, hands over whichever GPUs an image's variable asks for.
  const noGpus = placement.image.Config.Env?.some((it) => /^(NVIDIA|CUDA)_/.test(it)) && !spec.gpus;
  return {
    Image: placement.image.Id,
    Entrypoint: placement.command,
    Cmd: [],
    Healthcheck: { Test: ["NONE"] },
    User: `${NOBODY}:${NOBODY}`,
    Hostname: HOSTNAME,
    WorkingDir: cwd,
    Env: Object.entries({ ...environment, ...(noGpus && { NVIDIA_VISIBLE_DEVICES: "void" }) }).map((it) =>
      it.join("="),
    ),
    Labels: placement.labels,
    // Stdin closes along with the one connection to it.
    OpenStdin: true,
    StdinOnce: true,
    // Otherwise the engine takes any signal for a wish to stop.
    StopSignal: "SIGKILL",
    // Quicker to start, but then nothing names localhost.
    NetworkDisabled: spec.kind === "agent",
    HostConfig: {
      Runtime: placement.runtime,
      AutoRemove: true,
      Init: false,
      LogConfig: { Type: "none", Config: {} },
      NetworkMode: "none",
      // In place of the host's.
      Dns: ["127.0.0.1"],
      DnsSearch: ["."],
      IpcMode: "none",
      CapDrop: ["ALL"],
      SecurityOpt: ["no-new-privileges", `seccomp=${seccompProfile(spec.kind)}`],
      ReadonlyRootfs: true,
      Tmpfs: tmpfsOf(spec, placement),
      // What is mounted beneath a source would stay writable, so it is left out.
      Mounts: (spec.mounts ?? []).map(({ source, target }) => ({
        Type: "bind",
        Source: source,
        Target: target,
        ReadOnly: true,
        BindOptions: { Propagation: "rprivate", NonRecursive: true },
      })),
      ...resourcesOf(spec, placement),
    },
  };
}
