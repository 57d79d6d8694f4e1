/** Plain Docker at its quickest: the engine's API on kept connections, with no network to set up, no log and no limits. */

import { once } from "node:events";
import { Agent } from "node:http";
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { attach, connect, removeContainer } from "../../../libs/sandbox/docker/engine.ts";
import { timed } from "../timed.ts";
import type { Computers } from "./computers.ts";
import { sharedEngine } from "./engine.ts";

/** tar waits for a whole record, even after the end of the archive. */
const TAR_RECORD_BYTES = 10_240;

export async function startDocker(): Promise<Computers> {
  const { url, image } = await sharedEngine();
  const docker = connect(url);
  const agent = new Agent({ keepAlive: true });
  docker.modem.agent = agent;
  const archives = new Map<string, Buffer>();
  const running: string[] = [];

  function outputOf(frames: NodeJS.ReadableStream): PassThrough {
    const output = new PassThrough();
    docker.modem.demuxStream(frames, output, output);
    frames.once("close", () => output.end());
    return output;
  }
  async function settle() {
    await Promise.all(running.splice(0).map((session) => removeContainer(docker, session)));
  }

  return {
    async store(sessions, archive) {
      const padded = Buffer.concat([archive, Buffer.alloc(TAR_RECORD_BYTES)]);
      for (const session of sessions) archives.set(session, padded);
    },

    first: (session, command) =>
      timed(async () => {
        const archive = archives.get(session);
        const container = await docker.createContainer({
          name: session,
          Image: image,
          Cmd: ["sh", "-c", `${archive ? "tar x && " : ""}${command} && exec sleep infinity`],
          WorkingDir: "/workspace",
          OpenStdin: archive !== undefined,
          NetworkDisabled: true,
          HostConfig: { NetworkMode: "none", LogConfig: { Type: "none", Config: {} } },
        });
        running.push(session);
        const stream = await attach(docker, session);
        // Quicker than `putArchive`, which is what `docker cp` calls.
        if (archive) stream.write(archive);
        const lines = createInterface({ input: outputOf(stream) });
        const firstLine = Promise.race([once(lines, "line"), once(lines, "close")]);
        const [line] = await Promise.race([firstLine, container.start().then(() => firstLine)]);
        return `${line}\n`;
      }),

    async later(session, command) {
      let exec;
      const ran = await timed(async () => {
        const Cmd = command === "true" ? [command] : ["sh", "-c", command];
        exec = await docker.getContainer(session).exec({ Cmd, AttachStdout: true, AttachStderr: true });
        return text(outputOf(await exec.start({})));
      });
      // Asking for it is left out of the time.
      const { ExitCode } = await exec.inspect();
      if (ExitCode !== 0) throw new Error(`${command} gave ${ExitCode}: ${ran.result}`);
      return ran;
    },

    settle,
    async stop() {
      await settle();
      agent.destroy();
    },
  };
}
