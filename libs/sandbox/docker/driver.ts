import { randomUUID } from "node:crypto";
import { readFile } from "node:fs/promises";
import type Docker from "dockerode";
import { DormouseError, messageOf } from "../../protocol/errors.ts";
import { checkSpec } from "../check-spec.ts";
import type { Log, Sandbox, SandboxDriver, SandboxSpec } from "../driver.ts";
import { containerOptions } from "./container.ts";
import { attach, connect, createContainer, type EngineInfo, inspectEngine, removeContainer } from "./engine.ts";
import { Images } from "./images.ts";
import { launcherCommand } from "./launcher.ts";
import { NODE_LABEL, removeOrphans, takeLease } from "./lease.ts";
import { DockerSandbox } from "./sandbox.ts";

interface Options {
  url?: string;
  /** For sandboxes that name none. */
  image: string;
  /** The name by which the engine knows gVisor. Left out for the engine's default runtime. */
  runtime?: string;
  log: Log;
}

/** Runs each sandbox as a container, on an engine that may be on another machine. */
export class DockerDriver implements SandboxDriver {
  readonly name: "docker" | "gvisor";
  readonly #options: Options;
  readonly #docker: Docker;
  readonly #images: Images;
  readonly #labels = { [NODE_LABEL]: randomUUID() };
  #leased: Promise<EngineInfo> | undefined;

  constructor(options: Options) {
    this.name = options.runtime === undefined ? "docker" : "gvisor";
    this.#options = options;
    this.#docker = connect(options.url);
    this.#images = new Images(this.#docker, (image) => options.log.warn({ image }, "getting a missing image (once)"));
  }

  async prepare(): Promise<void> {
    const { runtime, log } = this.#options;
    const info = await this.#lease();
    if (!info.SwapLimit) log.warn({}, "the Docker engine cannot limit swap, so sandboxes may use the host's");
    if (runtime && !info.Runtimes?.[runtime]?.runtimeArgs?.some((flag) => /^--?oci-seccomp(=true)?$/.test(flag)))
      log.warn({ runtime }, "gVisor ignores the allowlist of system calls unless its runtimeArgs have --oci-seccomp");
    await removeOrphans(this.#docker, info).catch((err) =>
      log.warn({ err }, "could not remove the containers of dead nodes"),
    );
  }

  async ensureImage(image: string | undefined): Promise<void> {
    await this.#images.ensure(image ?? this.#options.image);
  }

  /** An abort does not wait for the engine, which may be what is stuck. The container is removed once it answers. */
  async start(spec: SandboxSpec, signal?: AbortSignal): Promise<Sandbox> {
    checkSpec(spec);
    signal?.throwIfAborted();
    const settled = new AbortController();
    return new Promise<Sandbox>((resolve, reject) => {
      signal?.addEventListener("abort", () => reject(signal.reason), { signal: settled.signal });
      this.#launch(spec, signal).then(resolve, reject);
    }).finally(() => settled.abort());
  }

  async #launch(spec: SandboxSpec, signal: AbortSignal | undefined): Promise<Sandbox> {
    const { runtime, log, image: defaultImage } = this.#options;
    const docker = this.#docker;
    const imageName = spec.image ?? defaultImage;
    const [info, image, script] = await Promise.all([
      this.#lease(),
      this.#images.ensure(imageName),
      readFile(spec.script),
    ]);
    signal?.throwIfAborted();
    const id = `dormouse-${spec.kind}-${randomUUID()}`;
    const command = launcherCommand(spec, script.length);
    const placement = {
      image,
      runtime,
      engineCpus: info.NCPU,
      labels: this.#labels,
      command,
      scriptBytes: script.length,
    };
    let sandbox: DockerSandbox | undefined;
    const remove = (): void => {
      if (sandbox) sandbox.destroy();
      else
        removeContainer(docker, id).catch((err) =>
          log.warn({ err, sandbox: id }, "could not remove a sandbox's container"),
        );
    };
    signal?.addEventListener("abort", remove);
    try {
      await createContainer(docker, id, containerOptions(spec, placement));
      signal?.throwIfAborted();
      const socket = await attach(docker, id);
      if (signal?.aborted) socket.destroy();
      signal?.throwIfAborted();
      sandbox = new DockerSandbox({ docker, id, socket, isGvisor: this.name === "gvisor", log });
      await sandbox.run(script);
      signal?.throwIfAborted();
      return sandbox;
    } catch (cause) {
      remove();
      await sandbox?.exited;
      throw this.#startFailure(imageName, cause);
    } finally {
      signal?.removeEventListener("abort", remove);
    }
  }

  /** Taken again if it is lost, as when the engine restarts. */
  #lease(): Promise<EngineInfo> {
    this.#leased ??= this.#takeLease().catch((error) => {
      this.#leased = undefined;
      throw error;
    });
    return this.#leased;
  }

  async #takeLease(): Promise<EngineInfo> {
    const { runtime, image: imageName } = this.#options;
    const info = await inspectEngine(this.#docker, runtime);
    const image = await this.#images.ensure(imageName);
    await takeLease(this.#docker, { image, runtime, engineCpus: info.NCPU, labels: this.#labels }, () => {
      this.#leased = undefined;
    }).catch((cause) => Promise.reject(this.#startFailure(imageName, cause)));
    return info;
  }

  #startFailure(image: string, cause: unknown): DormouseError {
    const message = `Could not start a ${this.name} sandbox from the image ${image}: ${messageOf(cause).trim()}`;
    return new DormouseError("unavailable", message, { cause });
  }
}
