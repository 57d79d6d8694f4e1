/**
 * Stores a fleet for format.test.ts: `npm run build && npx tsx tests/format/make.ts NAME [CHECKOUT]`.
 * Add one whenever the format gains something, and never make an old one anew. CHECKOUT is a built clone of an earlier commit.
 */

import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { Redis } from "ioredis";
import { Client } from "../../libs/client/index.ts";
import { exportOf } from "../support/backups.ts";
import { until } from "../support/fleet.ts";
import { startProvider } from "../support/model-provider.ts";
import { observe } from "./observe.ts";
import { makeSessions } from "./sessions.ts";
import { FLEETS, SETTINGS, saveFleet, writeCompressed } from "./stored-fleet.ts";

const [name, checkout = "."] = process.argv.slice(2);
const folder = join(FLEETS, name);
if (existsSync(folder)) throw new Error(`${folder} exists`);
const isEarly = !existsSync(resolve(checkout, "libs/backup"));
const { startFleet } = await import(resolve(checkout, "tests/support/fleet.ts"));
const provider = await startProvider();
const started = await startFleet({ env: { ...SETTINGS, ...provider.env } });
const { fleet } = started;
const client = new Client({ url: fleet.url, apiKey: fleet.apiKey });
const redis = new Redis(fleet.redis.url);

try {
  const { ids, ...handles } = await makeSessions({ ...started, client }, provider, isEarly);
  const sessions = [];
  for (const [agent, id] of ids) {
    const { last_event_id, status } = await client.agent(agent).session(id).get();
    const limits = { lastEventId: last_event_id, hasFiles: !isEarly };
    sessions.push({ agent, id, status, limits, observed: await observe(client, agent, id, limits) });
  }
  await until(async () => (await redis.keys("*:merges")).length + (await redis.keys("*:outbox")).length === 0);
  const file = isEarly ? undefined : await exportOf(client);
  const services = Object.values(fleet.services).flat();
  for (const { child } of services) child.kill("SIGKILL");
  await Promise.all(services.map(({ child }) => child.exited));

  await mkdir(folder, { recursive: true });
  await saveFleet(fleet.redis.url, join(started.folder, "data/storage"), join(folder, "fleet.json.br"));
  await writeCompressed(join(folder, "expected.json.br"), JSON.stringify({ ...handles, sessions }));
  if (file) await writeCompressed(join(folder, "export.tar.br"), file);
} finally {
  redis.disconnect();
  provider.stop();
  await started.stop();
}
