import { EventEmitter, once } from "node:events";
import type { Duplex } from "node:stream";
import { finished } from "node:stream/promises";
import type Docker from "dockerode";
import { DormouseError } from "../../protocol/errors.ts";
import { withoutPageCache } from "../cgroup-usage.ts";
import type { LimitHits, Log, Sandbox, SandboxExit, SandboxSample } from "../driver.ts";
import { CHANNEL_GRACE_MS, explainExit, OUT_OF_MEMORY, stderrTail } from "../exit.ts";
import { highestHits } from "../limit-hits.ts";
import { channelOver } from "./attached.ts";
import { followToEnd } from "./ending.ts";
import { removeContainer } from "./engine.ts";
import { REPORT_SIGNAL, takeReport } from "./launcher.ts";

/** The report waits behind whatever of the channel is unread. */
const REPORT_TIMEOUT_MS = 2000;
/** A busy engine may tell of an exit long after it has closed the stream. */
const EXIT_GRACE_MS = 10_000;

interface Attached {
  docker: Docker;
  /** The container's name. */
  id: string;
  socket: Duplex;
  isGvisor: boolean;
  log: Log;
}

/** A container, from the moment that we are attached to it until it is removed. */
export class DockerSandbox implements Sandbox {
  readonly id: string;
  readonly pid = undefined;
  readonly channel: Duplex;
  readonly exited: Promise<SandboxExit>;
  readonly #attached: Attached;
  readonly #container: Docker.Container;
  readonly #following = new AbortController();
  readonly #reports = new EventEmitter().setMaxListeners(0);
  /** Resolves after every pause or resume that was asked for. */
  #switched: Promise<unknown> = Promise.resolve();
  #paused = false;
  #hits: LimitHits = { memory: 0, processes: 0 };
  #stderr: Buffer = Buffer.alloc(0);
  #killedFor: Omit<SandboxExit, "stderr"> | undefined;
  #channelGrace: NodeJS.Timeout | undefined;

  constructor(attached: Attached) {
    this.id = attached.id;
    this.#attached = attached;
    this.#container = attached.docker.getContainer(attached.id);
    this.channel = channelOver(attached.socket, (bytes) => this.#onStderr(bytes));
    this.channel.once("close", () => {
      const grace = attached.socket.readableEnded ? EXIT_GRACE_MS : CHANNEL_GRACE_MS;
      if (this.#running) this.#channelGrace = setTimeout(() => this.#kill("crash", "its channel closed"), grace);
    });
    this.exited = this.#awaitExit();
  }

  /** Starts the container, and resolves once the launcher has the script. */
  async run(script: Buffer): Promise<void> {
    await this.#container.start();
    this.channel.write(script);
    await once(this.channel, "readable", { signal: this.#following.signal }).catch(() => {});
    if (this.channel.read(1) !== null) return;
    const { detail, stderr } = await this.exited;
    throw new DormouseError("unavailable", `${stderr.trim()} (${detail})`.trim());
  }

  pause(): Promise<void> {
    return this.#switchTo(true);
  }

  resume(): Promise<void> {
    return this.#switchTo(false);
  }

  async limitHits(): Promise<LimitHits> {
    // Under gVisor the launcher sees no counts, but its answer still lets the news of a recent OOM arrive first.
    if (this.#running && !this.#paused) {
      const signal = AbortSignal.any([this.#following.signal, AbortSignal.timeout(REPORT_TIMEOUT_MS)]);
      const asked = this.#container.kill({ signal: REPORT_SIGNAL, abortSignal: signal });
      // Without an answer, the counts are as last reported.
      await Promise.all([once(this.#reports, "report", { signal }), asked]).catch(() => {});
    }
    return this.#hits;
  }

  async usage(): Promise<SandboxSample> {
    // Without `one-shot` the engine waits a second, for a second reading.
    const options = { stream: false, "one-shot": true, abortSignal: AbortSignal.timeout(REPORT_TIMEOUT_MS) } as const;
    const { id, memory_stats, cpu_stats } = (await this.#container.stats(options)) as Docker.ContainerStats & {
      id: string;
    };
    const memoryBytes = withoutPageCache(memory_stats.usage ?? 0, { ...memory_stats.stats });
    return { memoryBytes, cpuMs: cpu_stats.cpu_usage.total_usage / 1e6, containerId: id };
  }

  destroy(): void {
    this.#kill("destroyed", "destroyed");
  }

  get #running(): boolean {
    return !this.#killedFor && !this.#following.signal.aborted;
  }

  #onStderr(bytes: Buffer): void {
    const { hits, rest } = takeReport(Buffer.concat([this.#stderr, bytes]));
    this.#stderr = stderrTail(rest);
    if (!hits) return;
    this.#hits = highestHits(this.#hits, hits);
    this.#reports.emit("report");
  }

  #onOom(): void {
    this.#hits = highestHits(this.#hits, { memory: 1, processes: 0 });
    // The kernel has killed some part of gVisor itself, and the rest may hang.
    if (this.#attached.isGvisor) this.#kill(OUT_OF_MEMORY.cause, OUT_OF_MEMORY.detail);
  }

  #switchTo(paused: boolean): Promise<void> {
    const done = this.#switched.then(async () => {
      if (!this.#running || this.#paused === paused) return;
      await (paused ? this.#container.pause() : this.#container.unpause());
      this.#paused = paused;
    });
    this.#switched = done.catch(() => {});
    return done;
  }

  #kill(cause: SandboxExit["cause"], detail: string): void {
    if (!this.#running) return;
    this.#killedFor = { cause, detail };
    // The engine would wait for us to read the last output.
    this.channel.destroy();
    void this.#switched.then(() => this.#remove());
  }

  async #remove(): Promise<void> {
    const { docker, id, log } = this.#attached;
    await removeContainer(docker, id, this.#paused).catch((err) => {
      log.warn({ err, sandbox: id }, "could not remove a sandbox's container");
      this.#following.abort();
    });
  }

  async #awaitExit(): Promise<SandboxExit> {
    const { docker, id } = this.#attached;
    const code = await followToEnd(docker, id, { abortSignal: this.#following.signal, onOom: () => this.#onOom() });
    this.#following.abort();
    clearTimeout(this.#channelGrace);
    // The channel's last bytes wait for their reader, but not for ever.
    const deadline = setTimeout(() => this.channel.destroy(), CHANNEL_GRACE_MS);
    await finished(this.channel).catch(() => {});
    clearTimeout(deadline);
    const stderr = this.#stderr.toString();
    if (this.#killedFor) return { ...this.#killedFor, stderr };
    if (code !== null)
      return { ...explainExit({ code, signal: null, stderr, sawOomKill: this.#hits.memory > 0 }), stderr };
    void this.#remove();
    return { cause: "crash", detail: "was lost with its Docker engine", stderr };
  }
}
