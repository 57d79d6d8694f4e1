/** What a turn asks of its workspace: files for real, and commands from the test's handler. */

import { encode } from "../protocol/codec.ts";
import { messageOf, refusalOf } from "../protocol/errors.ts";
import { DEFAULT_MAX_OUTPUT, type SandboxJob } from "../protocol/jobs.ts";
import type { ResponsePart } from "../protocol/records.ts";
import { digestOf } from "../protocol/task-key.ts";
import type { FileChange } from "../protocol/workspace.ts";
import { FileTree } from "../session/file-tree.ts";
import type { Done } from "../workspace/file-jobs.ts";
import { type JobError, timeOutError, undone } from "../workspace/job-errors.ts";
import { jobIn } from "../workspace/job-schema.ts";
import { CommandRun } from "./command.ts";
import { filesDoneBy } from "./memory-files.ts";
import type { MemorySession } from "./memory-session.ts";
import type { FetchCommand } from "./memory-turn.ts";

type OnPart = (part: ResponsePart) => void;

/** The handler works on a copy of the manifest, so its changes are stored with its result or not at all. */
function exec(
  session: MemorySession,
  { key, effect }: FetchCommand,
  job: Extract<SandboxJob, { kind: "exec" }>,
  stdin: Uint8Array,
  onPart: OnPart,
): () => void {
  const { time, agent, outside } = session;
  const { maxOutput = DEFAULT_MAX_OUTPUT, timeoutMs: asked = Number.POSITIVE_INFINITY } = job;
  const run = new CommandRun(session, job);
  const copy = new FileTree();
  copy.apply(session.fold.workspace.tree.walk());
  const changes: FileChange[] = [];
  const files = filesDoneBy(async (fileJob, bulk) => {
    const done = await session.files.do(fileJob, bulk, copy);
    copy.apply(done.changes ?? []);
    changes.push(...(done.changes ?? []));
    return done;
  });

  const whileRunning = (action: () => unknown, delay = 0): (() => void) =>
    time.at(time.now + delay, () => run.control.signal.aborted || action());
  const end = async (exitCode: number | undefined, error?: ResponsePart["error"]): Promise<void> => {
    const kept = error ? [] : [...changes];
    run.control.abort();
    const { part, artifacts } = await run.finish(maxOutput, digestOf(`${key} ${effect}`));
    session.files.file([...kept, ...artifacts], kept.length > 0 ? effect : undefined);
    onPart({ data: encode({ ...part, exitCode }), error, done: true });
  };
  const fail = (error: JobError): Promise<void> => end(undefined, undone(error));
  const show = (): unknown => whileRunning(() => onPart({ data: encode(run.takePart(maxOutput)) }));

  const timeoutMs = Math.ceil(Math.min(asked, agent.codeLimits.commandTimeMs));
  const timeOut = (): unknown => fail(timeOutError(timeoutMs, agent.codeLimits.commandTimeMs));
  run.control.signal.addEventListener("abort", whileRunning(timeOut, timeoutMs));
  void outside.handlers
    ?.watch(run.control, () => run.run(files, stdin, job.streamed ? show : undefined))
    .then(
      (exitCode) => whileRunning(() => end(exitCode)),
      (error) =>
        whileRunning(() => fail({ code: "sandbox_crashed", message: `the command failed (${messageOf(error)})` })),
    );
  return () => run.control.abort();
}

/** Gives a function that aborts the job. */
export function sendJob(session: MemorySession, command: FetchCommand, onPart: OnPart): () => void {
  const { time, files, processes } = session;
  let abort = time.at(time.now, async () => {
    try {
      const { job, bulk } = jobIn(command.request);
      if (job.kind === "exec") {
        abort = exec(session, command, job, bulk, onPart);
        return;
      }
      const { result, changes }: Done = "name" in job ? { result: processes.do(job) } : await files.do(job, bulk);
      files.file(changes);
      onPart({ data: result === undefined ? undefined : encode(result), done: true });
    } catch (error) {
      onPart({ done: true, error: refusalOf(error) });
    }
  });
  return () => abort();
}
