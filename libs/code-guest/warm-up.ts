import { Duplex, PassThrough } from "node:stream";
import type { CallName, Calls, FromCodeGuest, ToCodeGuest } from "../protocol/code-guest.ts";
import { FrameReader, FrameWriter } from "../protocol/frames.ts";
import { digestOf } from "../protocol/task-key.ts";
import type { FileChange } from "../protocol/workspace.ts";
import type { Census } from "./census.ts";
import { ANY_SIZE, Supervisor } from "./supervisor.ts";

const PATH = "warm-up";
const DATA = Buffer.from(PATH);
const FILE: FileChange = [
  PATH,
  { kind: "file", mode: 0o644, mtime: 0, pieces: [[digestOf(DATA), DATA.length, "", 0]] },
];

/** Plays the node to a supervisor of its own, so that a session's first command finds code compiled and pipes made. */
export async function warmUp(census: Census): Promise<void> {
  const [requests, answers] = [new PassThrough(), new PassThrough()];
  new Supervisor(census, Duplex.from({ readable: requests, writable: answers })).listen();
  const [writer, reader] = [new FrameWriter<ToCodeGuest>(requests), new FrameReader(ANY_SIZE)];
  let onMessage: (message: FromCodeGuest) => void;
  answers.on("data", (chunk: Buffer) => reader.read(chunk, (message) => onMessage(message as FromCodeGuest)));
  const call = <Name extends CallName>(name: Name, request: Calls[Name][0]): Promise<void> =>
    new Promise((resolve, reject) => {
      writer.send({ type: "call", id: 0, name, request });
      onMessage = (message) => {
        if (message.type === "answer") resolve();
        if (message.type === "failure") reject(new Error(`the supervisor cannot ${name} here: ${message.message}`));
      };
    });

  await call("place", { changes: [FILE] });
  await call("write", { parts: [[PATH, 0, DATA]] });
  await call("seal", {});
  await call("run", { launch: { command: "echo" }, stdout: 1, stderr: 2 });
  await call("scan", { maxFiles: Number.POSITIVE_INFINITY, holdBack: true, thorough: false });
  await call("read", { ranges: [[PATH, 0, DATA.length]] });
  await call("place", { changes: [[PATH, null]] });
  await call("seal", {});
}
