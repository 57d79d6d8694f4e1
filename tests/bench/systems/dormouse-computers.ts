import { join } from "node:path";
import { Client as S3Client } from "minio";
import type { DriverName } from "../../../libs/protocol/manifest.ts";
import { until } from "../../support/fleet.ts";
import { startMinio } from "../../support/minio.ts";
import { forEach } from "../load.ts";
import { timed } from "../timed.ts";
import type { Computers } from "./computers.ts";
import { type Dormouse, dormouse } from "./dormouse.ts";
import { clientOf, deploy, nodeCounts } from "./dormouse-fleet.ts";
import { sharedEngine } from "./engine.ts";

export const SESSIONS = "/v1/agents/computer/sessions";
const BUCKET = "dormouse";
/** The default of `codeSandbox.minIdle`. */
const WARM_SANDBOXES = 3;

export interface DormouseComputers extends Computers, Dormouse {
  /** Gives the output of a turn of the agent `computer`. */
  task(session: string, input: object): Promise<unknown>;
  objects(): Promise<{ size: number; lastModified: Date }[]>;
}

/** A fleet on MinIO, whose code sandboxes are the driver's. */
export async function startComputers(
  driver: DriverName,
  folder: string,
  env: NodeJS.ProcessEnv,
): Promise<DormouseComputers> {
  const engine = driver === "bubblewrap" ? undefined : await sharedEngine();
  const minio = await startMinio(join(folder, "minio"));
  const s3 = new S3Client({ ...minio, endPoint: "127.0.0.1", port: Number(new URL(minio.url).port), useSSL: false });
  let system: Dormouse;
  async function stop() {
    await system?.stop();
    await minio.stop();
  }
  try {
    system = (await dormouse.start(join(folder, "fleet"), {
      DORMOUSE_STORAGE_URL: minio.url,
      DORMOUSE_STORAGE_BUCKET: BUCKET,
      DORMOUSE_STORAGE_ACCESS_KEY: minio.accessKey,
      DORMOUSE_STORAGE_SECRET_KEY: minio.secretKey,
      ...(engine && { DORMOUSE_CODE_SANDBOX_DRIVER: driver, DORMOUSE_DOCKER_URL: engine.url }),
      ...env,
    })) as Dormouse;
    await deploy(system.fleet, "computer");
  } catch (error) {
    await stop();
    throw error;
  }
  const { fleet, post } = system;

  async function task(session: string, input: object) {
    const ended = await post(`${SESSIONS}/${session}/tasks?wait=55s`, { input });
    if (ended.status !== "completed") throw new Error(`a task did not complete: ${JSON.stringify(ended)}`);
    return ended.output;
  }
  const run = (session: string, command: string) =>
    timed(async () => {
      const { exitCode, stdout, stderr } = await task(session, { command });
      if (exitCode !== 0) throw new Error(`${command} gave ${exitCode}: ${stderr}`);
      return stdout;
    });

  return {
    ...system,
    task,
    first: run,
    later: run,
    objects: () => s3.listObjectsV2(BUCKET, "", true).toArray(),

    /** The node that has seen these sessions makes way for a new one. */
    async store(sessions, archive) {
      await forEach(sessions, 1, async (id) => {
        const session = clientOf(fleet).agent("computer").session(id);
        await session.files.writeTar("", archive);
        await session.hibernate();
      });
      await fleet.add("pool-manager");
      await fleet.services["pool-manager"].shift().child.stop();
    },

    async settle() {
      await until(async () => (await nodeCounts(fleet)).idle_code_sandboxes >= WARM_SANDBOXES, "the pool to refill");
    },
    stop,
  };
}
