import { fileURLToPath } from "node:url";
import type { Logger } from "pino";
import { ensureProgram } from "../../libs/local/programs.ts";
import type { Config } from "../../libs/platform/config.ts";
import { messageOf } from "../../libs/protocol/errors.ts";
import { BubblewrapDriver } from "../../libs/sandbox/bubblewrap/driver.ts";
import { WarmPool } from "../../libs/sandbox/pool.ts";
import { GuestLink } from "./guest-link.ts";

const GUEST_SCRIPT = fileURLToPath(new URL("../../guest.cjs", import.meta.url));

/** Started sandboxes that have no agent loaded yet. Resolves when the first is ready. */
export async function openSandboxPool({ sandbox, limits }: Config, log: Logger): Promise<WarmPool<GuestLink>> {
  const { minIdle, maxTotal, memoryBytes, cpus, processes, diskBytes } = sandbox;
  const sandboxLimits = { memoryBytes, cpus, processes, diskBytes };
  const { path } = await ensureProgram("bwrap", (line) => log.warn(line));
  const driver = new BubblewrapDriver({ bwrapPath: path, log });
  await driver.prepare();
  const pool = new WarmPool({
    start: async () => GuestLink.open(await driver.start({ script: GUEST_SCRIPT, limits: sandboxLimits }), limits),
    minIdle,
    maxTotal,
    onError: (error) => log.warn({ reason: messageOf(error) }, "the sandbox pool lost a sandbox"),
  });
  await pool.fill();
  return pool;
}
