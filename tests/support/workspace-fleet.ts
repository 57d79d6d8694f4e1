import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startFleet, until } from "./fleet.ts";
import { startMinio } from "./minio.ts";

let sessions = 0;

/**
 * A host for commands to reach, so that a test knows where they are. It answers with the path,
 * except under `/held`, where the test answers. A sandbox has its own 127.0.0.1, so this is on another address.
 */
export async function startGate() {
  const arrivals = [];
  const server = createServer(({ method, url: path }, response) => {
    arrivals.push({ method, path, response });
    if (!path.startsWith("/held")) response.end(path);
  });
  await once(server.listen(0, "127.0.0.2"), "listening");
  const host = `127.0.0.2:${server.address().port}`;
  const at = (path) => arrivals.filter((arrival) => arrival.path === path);
  return {
    host,
    at,
    curl: (path, flags = "") => `curl -sS ${flags} http://${host}${path}`,
    arrival: (path, nth = 1) => until(() => at(path)[nth - 1], `request ${nth} to ${path}`),
    close: () => server.close().closeAllConnections(),
  };
}

/**
 * A fleet on MinIO with an agent that runs whatever function it is sent, as source text.
 * `settings` is more of its definition.
 */
export async function startWorkspaceFleet(settings = {}, env = {}) {
  const folder = await mkdtemp(join(tmpdir(), "dormouse-minio-"));
  const minio = await startMinio(folder);
  const world = await startFleet({
    env: {
      DORMOUSE_STORAGE_URL: minio.url,
      DORMOUSE_STORAGE_BUCKET: "dormouse",
      DORMOUSE_STORAGE_ACCESS_KEY: minio.accessKey,
      DORMOUSE_STORAGE_SECRET_KEY: minio.secretKey,
      ...env,
    },
  });
  const deploy = (name, more) =>
    world.deploy(`
      import * as sdk from "dormouse-agents";
      export default {
        ...${JSON.stringify({ name, ...settings, ...more })},
        onTask: (ctx, { code, input }) => (0, eval)(code)(ctx, input, sdk),
      };`);
  await deploy("worker", {});

  return {
    ...world,
    deployWorker: deploy,

    /** `turn` and `start` take `(ctx, input, sdk) => output`, which can use nothing else of the test's. */
    session(agent = "worker", id = `session-${++sessions}`) {
      const api = world.client.agent(agent).session(id);
      const turn = (code, input?) => api.run({ code: String(code), input });
      return {
        id,
        api,
        turn,
        start: (code, input?) => api.send({ code: String(code), input }),
        exec: (command, options?) => turn((ctx, [line, more]) => ctx.exec(line, more ?? {}), [command, options]),
        /** Gives the stdout of a command that must succeed. */
        async shell(command) {
          const { exitCode, stdout, stderr } = await this.exec(command);
          if (exitCode !== 0) throw new Error(`${command} gave ${exitCode}: ${stderr}`);
          return stdout.trim();
        },
        /** Gives what a command throws. */
        failure: (command, options?) =>
          turn(
            (ctx, [line, more]) =>
              ctx.exec(line, more ?? {}).catch(({ name, code, message, output }) => ({ name, code, message, output })),
            [command, options],
          ),
      };
    },

    async stop() {
      await world.stop();
      await minio.stop();
      await rm(folder, { recursive: true, force: true });
    },
  };
}
