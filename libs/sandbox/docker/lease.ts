/**
 * Nodes on several machines may share an engine, so only the engine can tell which live. Each holds a lease: an idle
 * container that ends when the node's connection to its stdin does.
 */

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import type { Socket } from "node:net";
import type Docker from "dockerode";
import type { SandboxSpec } from "../driver.ts";
import { HEADER_BYTES, STDOUT } from "./attached.ts";
import { containerOptions, type Placement } from "./container.ts";
import { attach, createContainer, type EngineInfo, removeContainer } from "./engine.ts";

/** On each of a node's containers, the lease among them. */
export const NODE_LABEL = "dormouse.node";
const LEASE_PREFIX = "dormouse-lease-";
/** A lease that has not started in this time never will. */
const START_SECONDS = 600;

const LEASE: SandboxSpec = {
  kind: "agent",
  script: "",
  limits: { memoryBytes: 128 * 1024 * 1024, cpus: 1, processes: 16, diskBytes: 4096 },
};

/** Confined as a sandbox is, so that it also shows whether the engine can run one. Resolves once it runs. */
export async function takeLease(
  docker: Docker,
  placement: Omit<Placement, "command" | "scriptBytes">,
  onLost: () => void,
): Promise<void> {
  const name = LEASE_PREFIX + randomUUID();
  const options = containerOptions(LEASE, { ...placement, command: ["sh", "-c", "echo; read _"], scriptBytes: 0 });
  const container = await createContainer(docker, name, options);
  let socket: Socket | undefined;
  try {
    socket = (await attach(docker, name)) as Socket;
    const firstOutput = Promise.race([once(socket, "data"), once(socket, "close")]);
    const [[frame]] = await Promise.all([firstOutput.catch(() => []), container.start()]);
    if (!Buffer.isBuffer(frame) || frame[0] !== STDOUT)
      throw new Error(`its shell did not run. ${frame ? frame.subarray(HEADER_BYTES) : ""}`);
    socket.once("close", onLost).unref?.();
  } catch (error) {
    socket?.destroy();
    await removeContainer(docker, name);
    throw error;
  }
}

/** Removes the containers of every node that holds no lease. */
export async function removeOrphans(docker: Docker, { SystemTime }: EngineInfo): Promise<void> {
  const containers = await docker.listContainers({ all: true, filters: { label: [NODE_LABEL] } });
  const now = Date.parse(SystemTime) / 1000;
  const isNamed = ({ Names }: Docker.ContainerInfo, prefix: string) => Names.some((it) => it.startsWith(`/${prefix}`));
  const leases = containers
    .filter((container) => isNamed(container, LEASE_PREFIX))
    .filter(
      ({ State, Created }) =>
        ["running", "paused"].includes(State) || (State === "created" && now - Created < START_SECONDS),
    );
  const live = new Set(leases.map(({ Labels }) => Labels[NODE_LABEL]));
  // By name too: an image that is committed from a sandbox passes the label on to other people's containers.
  const orphans = containers.filter((it) => isNamed(it, "dormouse-") && !live.has(it.Labels[NODE_LABEL]));
  await Promise.all(orphans.map(({ Id, State }) => removeContainer(docker, Id, State === "paused")));
}
