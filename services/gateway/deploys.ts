import { hash } from "node:crypto";
import { isUnavailable, retry, retrying, within } from "../../libs/bus/retry.ts";
import { putBlob } from "../../libs/journal/blobs.ts";
import { addressOf } from "../../libs/protocol/address.ts";
import { firstRunOf } from "../../libs/protocol/cron.ts";
import type { NodeApi } from "../../libs/protocol/fleet.ts";
import type { AgentVersion } from "../../libs/protocol/manifest.ts";
import type { RegistryApi } from "../../libs/protocol/registry.ts";
import type { StoreApi } from "../../libs/protocol/store.ts";
import { subjects } from "../../libs/protocol/subjects.ts";
import type { Gateway } from "./gateway.ts";
import { Tasks } from "./tasks.ts";

const VERSION_LENGTH = 32;
/** For one upload to S3, or for a sandbox to start and evaluate the bundle. */
const SLOW_CALL_MS = 30_000;
const PATIENCE_MS = 5000;

export const registryOf = ({ calls }: Gateway): RegistryApi =>
  retrying(calls.to<RegistryApi>(subjects.store, "state-store"), () => within(PATIENCE_MS));

/** Stores a bundle and has a node read its manifest. Unless the version is registered next, it is collected. */
export async function checkBundle(
  gateway: Gateway,
  tenant: string,
  bundle: Uint8Array,
): Promise<Omit<AgentVersion, "deployedAt">> {
  const slowStore = gateway.calls.to<StoreApi>(subjects.store, "state-store", SLOW_CALL_MS);
  const anyNode = gateway.calls.to<NodeApi>(subjects.anyNode, "pool-manager", SLOW_CALL_MS);
  const name = { tenant, version: hash("sha256", bundle, "hex").slice(0, VERSION_LENGTH), size: bundle.length };
  const upload = await putBlob(gateway.store, tenant, bundle);
  await retry(() => slowStore.storeBundle({ ...name, upload }), within(PATIENCE_MS));
  try {
    return { ...name, manifest: await retry(() => anyNode.inspect(name), within(PATIENCE_MS)) };
  } catch (error) {
    if (!isUnavailable(error)) await registryOf(gateway).abandonBundle(name);
    throw error;
  }
}

/** A cron is a schedule of its session, which drops it by itself once the agent no longer declares it. */
export async function declareCrons(gateway: Gateway, { tenant, manifest }: AgentVersion): Promise<void> {
  const tasks = new Tasks(gateway);
  const declarations = manifest.crons.map(({ name, session, input, ...cron }) =>
    tasks.send({
      address: addressOf({ tenant, agent: manifest.name, sessionId: session }, gateway.config.limits),
      input: JSON.parse(input),
      purpose: { kind: "schedule", name, at: firstRunOf(cron, Date.now()), cron },
      idempotencyKey: undefined,
      traceparent: undefined,
    }),
  );
  await Promise.all(declarations);
}
