import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import type { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../protocol/errors.ts";
import type { LimitHits, Log, Sandbox, SandboxExit, SandboxSample, SandboxSpec } from "../driver.ts";
import { CHANNEL_GRACE_MS, explainExit, OUT_OF_MEMORY, stderrTail } from "../exit.ts";
import { writableFolders } from "../inside.ts";
import { highestHits } from "../limit-hits.ts";
import { bubblewrapArguments, FD, MADE_FILES } from "./arguments.ts";
import type { Cgroup } from "./cgroup.ts";
import { usedBytes, usedCpuMs, watchMemory } from "./memory-watch.ts";
import { continueTree, killIfRunning, startTimeOf, stopTree } from "./processes.ts";
import type { Root } from "./root.ts";
import { sandboxUser } from "./user.ts";

/** A sandbox's turns are replayed, so the kernel should kill it before its node. Commands go before their supervisor. */
const OOM_SCORES = { agent: "1000", code: "500" };
const EXIT_POLL_MS = 2;

/** What all sandboxes of this machine share. */
export interface Host {
  bwrapPath: string;
  seccomp: Record<SandboxSpec["kind"], Buffer>;
  maxOpenFiles: number;
}

interface Launch {
  id: string;
  host: Host;
  spec: SandboxSpec;
  root: Root;
  scriptFd: number;
  cgroup: Cgroup;
  log: Log;
}

/** Spawns bubblewrap as the leader of a new process group, which the sandbox's first process stays in. */
export async function launchSandbox(launch: Launch): Promise<Sandbox> {
  const { host, spec, root, scriptFd, cgroup } = launch;
  const situation = { root, cgroupCountsProcesses: cgroup.limits("pids"), maxOpenFiles: host.maxOpenFiles };
  const madeFiles = MADE_FILES[spec.kind].map(() => "pipe" as const);
  const child = spawn(host.bwrapPath, bubblewrapArguments(spec, situation), {
    ...sandboxUser,
    cwd: "/",
    env: {},
    detached: true,
    stdio: ["ignore", "ignore", "pipe", "pipe", scriptFd, "pipe", "pipe", "pipe", ...madeFiles],
  });
  if (child.pid === undefined) throw (await once(child, "error"))[0];
  return new BubblewrapSandbox(child, child.pid, launch);
}

/** A running bubblewrap, from the moment that it is spawned until all that it held is released. */
class BubblewrapSandbox implements Sandbox {
  readonly id: string;
  readonly pid: number;
  readonly channel: Duplex;
  readonly exited: Promise<SandboxExit>;
  readonly #child: ChildProcess;
  readonly #launch: Launch;
  /** Resolves after the start, and every pause or resume that was asked for since. */
  #switched: Promise<unknown>;
  #hits: LimitHits = { memory: 0, processes: 0 };
  #stderr: Buffer = Buffer.alloc(0);
  #init: { pid: number; startTime: string | undefined } | undefined;
  #killedFor: Omit<SandboxExit, "stderr"> | undefined;
  #stopWatch: (() => void) | undefined;
  #channelGrace: NodeJS.Timeout | undefined;

  constructor(child: ChildProcess, pid: number, launch: Launch) {
    this.id = launch.id;
    this.pid = pid;
    this.#child = child;
    this.#launch = launch;
    this.channel = this.#stream(FD.channel);
    // A stream that fails also closes, and the exit says why.
    for (const stream of child.stdio) stream?.on("error", () => {});
    child.stderr?.on("data", (chunk: Buffer) => {
      this.#stderr = stderrTail(Buffer.concat([this.#stderr, chunk]));
    });
    for (const [index, [, content]] of MADE_FILES[launch.spec.kind].entries())
      this.#stream(FD.firstFile + index).end(content);
    this.channel.once("close", () => {
      if (this.#running)
        this.#channelGrace = setTimeout(() => this.#kill("crash", "its channel closed"), CHANNEL_GRACE_MS);
    });
    this.#switched = this.#limitAndRelease().catch((error) => this.#kill("crash", `not started: ${messageOf(error)}`));
    this.exited = new Promise((resolve) => child.once("exit", () => resolve(this.#cleanUp())));
  }

  pause(): Promise<void> {
    const { cgroup } = this.#launch;
    return this.#switch((initPid) => (cgroup.canFreeze ? cgroup.freeze() : stopTree(initPid)));
  }

  resume(): Promise<void> {
    const { cgroup } = this.#launch;
    return this.#switch((initPid) => (cgroup.canFreeze ? cgroup.thaw() : continueTree(initPid)));
  }

  async limitHits(): Promise<LimitHits> {
    this.#hits = highestHits(await this.#launch.cgroup.hits(), this.#hits);
    return this.#hits;
  }

  async usage(): Promise<SandboxSample> {
    if (!this.#running || !this.#init) return { memoryBytes: 0, cpuMs: 0 };
    const { pid } = this.#init;
    return { memoryBytes: this.#launch.cgroup.memoryBytes() ?? usedBytes(pid, this.#folders), cpuMs: usedCpuMs(pid) };
  }

  destroy(): void {
    this.#kill("destroyed", "destroyed");
  }

  get #running(): boolean {
    return this.#child.exitCode === null && this.#child.signalCode === null;
  }

  get #folders(): string[] {
    return writableFolders(this.#launch.spec).map(([path]) => path);
  }

  #stream(fd: number): Duplex {
    return this.#child.stdio[fd] as Duplex;
  }

  #switch(change: (initPid: number) => Promise<void> | void): Promise<void> {
    const done = this.#switched.then(() => (this.#running && this.#init ? change(this.#init.pid) : undefined));
    this.#switched = done.catch(() => {});
    return done;
  }

  /** The kernel ends every process of a pid namespace along with its first. */
  #kill(cause: SandboxExit["cause"], detail: string): void {
    if (!this.#running) return;
    this.#killedFor ??= { cause, detail };
    killIfRunning(-this.pid);
  }

  /** The sandbox's first process sets up its mounts while we limit it, then waits at the gate before it forks. */
  async #limitAndRelease(): Promise<void> {
    const { host, cgroup, spec } = this.#launch;
    const info = await text(this.#stream(FD.info));
    if (info === "") return;
    const initPid: number = JSON.parse(info)["child-pid"];
    this.#init = { pid: initPid, startTime: startTimeOf(initPid) };
    await cgroup.add(initPid);
    // Where that is refused, the kernel goes by size alone.
    await writeFile(`/proc/${initPid}/oom_score_adj`, OOM_SCORES[spec.kind]).catch(() => {});
    if (!this.#running) return;
    if (!cgroup.limits("memory"))
      this.#stopWatch = watchMemory({
        initPid,
        folders: this.#folders,
        limitBytes: spec.limits.memoryBytes,
        onOver: () => this.#kill(OUT_OF_MEMORY.cause, OUT_OF_MEMORY.detail),
        onError: (error) => this.#kill("crash", `its memory could not be watched: ${messageOf(error)}`),
      });
    // Our death would open the gate too. With the filter held back until now, bubblewrap then refuses to go on.
    this.#stream(FD.seccomp).end(host.seccomp[spec.kind]);
    this.#stream(FD.gate).end();
  }

  async #cleanUp(): Promise<SandboxExit> {
    const { id, cgroup, log } = this.#launch;
    const drained = new Promise((resolve) => this.#child.once("close", resolve));
    // While it sets up, the first process does not yet die with bubblewrap.
    killIfRunning(-this.pid);
    clearTimeout(this.#channelGrace);
    this.#stopWatch?.();
    await this.#switched;
    // Under version 1, a frozen process cannot even die.
    await cgroup.thaw().catch((err) => log.warn({ err, sandbox: id }, "could not thaw a sandbox"));
    // The first process ends only after all the others.
    while (this.#init?.startTime && startTimeOf(this.#init.pid) === this.#init.startTime) await sleep(EXIT_POLL_MS);
    // The channel's last bytes wait for their reader, but not for ever.
    const deadline = setTimeout(() => {
      for (const stream of this.#child.stdio) stream?.destroy();
    }, CHANNEL_GRACE_MS);
    await drained;
    clearTimeout(deadline);

    const sawOomKill = (await this.limitHits()).memory > 0;
    await cgroup.remove().catch((err) => log.warn({ err, sandbox: id }, "could not remove a sandbox's cgroup"));
    const stderr = this.#stderr.toString();
    const { exitCode: code, signalCode: signal } = this.#child;
    return { ...(this.#killedFor ?? explainExit({ code, signal, stderr, sawOomKill })), stderr };
  }
}
