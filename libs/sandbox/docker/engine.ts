import { createInterface } from "node:readline";
import type { Duplex } from "node:stream";
import Docker from "dockerode";
import { DormouseError, messageOf } from "../../protocol/errors.ts";

/** Without a URL, dockerode follows `DOCKER_HOST`, or else looks for the local socket. */
export function connect(url: string | undefined): Docker {
  if (url === undefined) return new Docker();
  // An empty host takes the place of one from `DOCKER_HOST`.
  if (url.startsWith("unix://"))
    return new Docker({ host: "", protocol: "http", socketPath: url.slice("unix://".length) });
  const { protocol, hostname, port } = URL.parse(url) ?? {};
  if (protocol !== "http:" && protocol !== "https:")
    throw new DormouseError(
      "invalid_config",
      `A Docker engine's URL begins with unix://, http:// or https://, unlike ${url}`,
    );
  return new Docker({ protocol: protocol === "https:" ? "https" : "http", host: hostname, port });
}

export const statusOf = (error: unknown): number | undefined => (error as { statusCode?: number }).statusCode;

/** The messages of an answer that is streamed, one on each line. */
export async function* messagesOf<Message>(answer: NodeJS.ReadableStream): AsyncIterable<Message> {
  // The loop throws an error that comes while it runs. One that comes later is of no interest.
  for await (const line of createInterface({ input: answer }).on("error", () => {})) if (line) yield JSON.parse(line);
}

/** Unless they are told apart, dockerode puts all of the options in the URL too, which is then too long for a proxy. */
export const createContainer = (
  docker: Docker,
  name: string,
  options: Docker.ContainerCreateOptions,
): Promise<Docker.Container> =>
  docker.createContainer({ _query: { name }, _body: options } as Docker.ContainerCreateOptions);

/** A container's stdin, and its stdout and stderr in frames. */
export function attach(docker: Docker, container: string): Promise<Duplex> {
  return new Promise((resolve, reject) => {
    const request = {
      method: "POST",
      path: `/containers/${container}/attach?`,
      options: { stream: true, stdin: true, stdout: true, stderr: true },
      // dockerode's own `attach` sends its options as a body too, which can end up in stdin.
      file: Buffer.alloc(0),
      hijack: true,
      isStream: true,
      statusCodes: {},
    };
    docker.modem.dial(request, (error, socket) => {
      if (error) return reject(error);
      const attached = socket as Duplex;
      // However it ends, it closes.
      resolve(attached.on("error", () => {}).once("end", () => attached.destroy()));
    });
  });
}

/** Kills and removes a container, unless it is gone or going. */
export async function removeContainer(docker: Docker, name: string, isPaused = false): Promise<void> {
  const container = docker.getContainer(name);
  // Killing a paused gVisor takes the engine ten seconds. If this fails, it does get there.
  if (isPaused) await container.unpause().catch(() => {});
  try {
    await container.remove({ force: true, v: true });
  } catch (error) {
    if (statusOf(error) !== 404 && !/already in progress/.test(messageOf(error))) throw error;
  }
}

export interface EngineInfo {
  NCPU: number;
  SystemTime: string;
  MemoryLimit: boolean;
  SwapLimit: boolean;
  PidsLimit: boolean;
  CpuCfsQuota: boolean;
  Runtimes?: Record<string, { runtimeArgs?: string[] }>;
}

/** Refuses an engine that could not confine a sandbox. It would drop such a limit with only a warning. */
export async function inspectEngine(docker: Docker, runtime: string | undefined): Promise<EngineInfo> {
  const info: EngineInfo = await docker.info().catch((cause) => {
    const message = `Could not reach the Docker engine: ${messageOf(cause)}. Start Docker, or set the engine's URL.`;
    throw new DormouseError("unavailable", message, { cause });
  });
  const runtimes = Object.keys(info.Runtimes ?? {});
  if (runtime !== undefined && !runtimes.includes(runtime))
    throw new DormouseError(
      "unavailable",
      `The Docker engine has no runtime ${runtime}, only ${runtimes.join(", ")}. Install gVisor, run "sudo runsc install -- --network=none --oci-seccomp" and restart the engine.`,
    );
  const limits = { memory: info.MemoryLimit, processes: info.PidsLimit, CPU: info.CpuCfsQuota };
  const missing = Object.entries(limits).flatMap(([name, enforced]) => (enforced ? [] : name));
  if (missing.length > 0)
    throw new DormouseError(
      "unavailable",
      `The Docker engine cannot limit ${missing.join(" or ")}. A rootless engine needs cgroup v2 with the controllers memory, pids and cpu delegated.`,
    );
  return info;
}
