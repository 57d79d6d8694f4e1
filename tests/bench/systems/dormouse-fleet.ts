/** What the workloads that only Dormouse has need of its fleet. */

import { join } from "node:path";
import { connect, type NatsConnection } from "@nats-io/transport-node";
import { bundleAgent } from "../../../libs/bundler/bundle.ts";
import { Client } from "../../../libs/client/index.ts";
import type { LocalFleet } from "../../../libs/local/fleet.ts";

export const clientOf = ({ url, apiKey }: LocalFleet): Client => new Client({ url, apiKey, retryFor: 0 });

/** Each agent is named after its file. */
export const deploy = async (fleet: LocalFleet, agent: string): Promise<unknown> =>
  clientOf(fleet).deploy(await bundleAgent(join(import.meta.dirname, `../agents/${agent}.ts`)));

export function connectToNats({ nats }: LocalFleet): Promise<NatsConnection> {
  const { host, username, password } = new URL(nats.url);
  return connect({ servers: host, user: username, pass: password });
}

export async function nodeCounts(fleet: LocalFleet): Promise<Record<string, number>> {
  const { services } = await clientOf(fleet).status();
  return services.find(({ service }) => service === "pool-manager").counts;
}
