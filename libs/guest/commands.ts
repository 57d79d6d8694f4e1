import { StringDecoder } from "node:string_decoder";
import { decode } from "../protocol/codec.ts";
import { toMilliseconds } from "../protocol/duration.ts";
import { type CommandPart, OUTPUT_STREAMS } from "../protocol/jobs.ts";
import type { BackgroundProcess, ExecOptions, ExecResult, SpawnOptions } from "../sdk/workspace.ts";
import { within } from "./current.ts";
import { bulkOf } from "./files.ts";
import { doJob } from "./jobs.ts";
import type { Strand } from "./strand.ts";

/** `ctx.exec`. */
export async function exec(strand: Strand, command: string, options: ExecOptions = {}): Promise<ExecResult> {
  const { cwd, env, stdin = "", timeout, maxOutput, onOutput, signal } = options;
  const timeoutMs = timeout === undefined ? undefined : toMilliseconds(timeout);
  const output: Omit<ExecResult, "exitCode"> = { stdout: "", stderr: "" };
  const decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
  const onData = (data: Uint8Array): void => {
    const part = decode<CommandPart>(data);
    if (part.artifacts) output.artifacts = part.artifacts;
    for (const stream of OUTPUT_STREAMS) {
      const text = part[stream] && decoders[stream].write(part[stream]);
      if (!text) continue;
      output[stream] += text;
      within(strand, () => onOutput?.(text, stream));
    }
  };
  const job = { kind: "exec", command, cwd, env, timeoutMs, maxOutput, streamed: onOutput && true } as const;
  const { exitCode } = await doJob<ExecResult>(strand, job, {
    bulk: bulkOf(stdin, "stdin"),
    signal,
    onData,
    outputSoFar: () => output,
  });
  return { exitCode, ...output };
}

/** `ctx.process`. `strandOf` gives the strand of whoever is calling. */
export const processNamed = (strandOf: () => Strand, name: string): BackgroundProcess => ({
  name,
  logs: () => doJob(strandOf(), { kind: "inspect", name }),
  stop: () => doJob(strandOf(), { kind: "stop", name }),
});

/** `ctx.spawn`. */
export async function spawn(
  strandOf: () => Strand,
  command: string,
  options: SpawnOptions = {},
): Promise<BackgroundProcess> {
  const { name = strandOf().dice.bytes(6).toString("hex"), cwd, env, restart } = options;
  await doJob(strandOf(), { kind: "spawn", name, command, cwd, env, restart });
  return processNamed(strandOf, name);
}
