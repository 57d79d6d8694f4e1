import { decode } from "../protocol/codec.ts";
import { type Job, requestOf } from "../protocol/jobs.ts";
import { OUTCOME_UNKNOWN, type ResponsePart } from "../protocol/records.ts";
import { OutcomeUnknownError } from "../sdk/outcome-unknown.ts";
import { WorkspaceError } from "../sdk/workspace.ts";
import { checkSize, hashOf } from "./request.ts";
import type { Strand } from "./strand.ts";

const CHANGING = new Set<Job["kind"]>(["write", "mkdir", "remove", "spawn", "stop"]);
const UNKNOWN_BECAUSE =
  "it was cut off after it had used the network, or after part of its work was stored with another command's";

interface JobOptions {
  bulk?: Uint8Array;
  signal?: AbortSignal;
  /** Is given every part's data, the last one's too. */
  onData?(data: Uint8Array): void;
  /** For the error, should there be one. */
  outputSoFar?(): WorkspaceError["output"];
}

function errorOf({ code, message }: NonNullable<ResponsePart["error"]>, output: WorkspaceError["output"]): Error {
  if (code === OUTCOME_UNKNOWN) return new OutcomeUnknownError(message, UNKNOWN_BECAUSE);
  return new WorkspaceError(code === "ECONNRESET" ? "sandbox_crashed" : code, message, output);
}

/** Has the node do a job, as an effect, and gives its last part's value. The node checks the job. */
export async function doJob<Result>(strand: Strand, job: Job, options: JobOptions = {}): Promise<Result> {
  const { timeline, exchanges } = strand;
  const { signal, onData, outputSoFar } = options;
  if (timeline.closed) return new Promise(() => {});
  signal?.throwIfAborted();
  const request = requestOf(job, options.bulk);
  checkSize(request, timeline.limits);
  const result = new Promise<Result>((resolve, reject) => {
    const breakOff = (reason: unknown): void => {
      abort();
      signal?.removeEventListener("abort", onAbort);
      reject(reason);
    };
    const onAbort = (): void => breakOff(signal?.reason);
    const abort = exchanges.start(strand, { request, hash: hashOf(request), writes: true }, ({ data, error, done }) => {
      try {
        if (data) onData?.(data);
        if (error) throw errorOf(error, outputSoFar?.());
        if (!done) return;
        signal?.removeEventListener("abort", onAbort);
        resolve((data && decode(data)) as Result);
      } catch (thrown) {
        breakOff(thrown);
      }
    });
    signal?.addEventListener("abort", onAbort);
  });
  try {
    // A command that nobody waits for ends with its turn, and so holds up no later one.
    return await (CHANGING.has(job.kind) ? exchanges.protect(result) : result);
  } catch (error) {
    // It was made as a part arrived, where the stack has none of the agent's frames.
    if (error instanceof WorkspaceError) Error.captureStackTrace(error);
    throw error;
  }
}
