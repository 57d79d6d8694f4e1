import { encode } from "../../../libs/protocol/codec.ts";
import { DormouseError } from "../../../libs/protocol/errors.ts";
import type { SandboxJob } from "../../../libs/protocol/jobs.ts";
import type { Launch } from "../../../libs/protocol/workspace.ts";
import type { CodeSandbox } from "../../../libs/workspace/code-sandbox.ts";
import type { Setup, Surroundings } from "./surroundings.ts";

const MAX_RESTARTS = 32;

/** `ctx.spawn`, and what its result can do. Gives the job's result. */
export async function doProcessJob(
  { fold, packs, handle }: Surroundings,
  setup: Setup,
  sandbox: CodeSandbox,
  job: Exclude<SandboxJob, { kind: "exec" }>,
): Promise<unknown> {
  const { name } = job;
  const { restarts, tree } = fold.workspace;
  if (job.kind === "inspect") {
    const found = await sandbox.inspect(name);
    if (!found) return { status: "gone", stdout: "", stderr: "" };
    const { running, ...logs } = found;
    return { status: running ? "running" : "exited", ...logs };
  }
  let data: Uint8Array | undefined;
  if (job.kind === "spawn") {
    const launch: Launch = { command: job.command, cwd: job.cwd, env: job.env };
    data = job.restart ? encode(launch) : undefined;
    if (data && !restarts.has(name) && restarts.size >= MAX_RESTARTS)
      throw new DormouseError("limit_exceeded", `a session has at most ${MAX_RESTARTS} processes that restart`);
    if (data && (setup.mask()?.bytes(data) ?? data) !== data)
      throw new DormouseError("invalid_request", "a process that restarts is stored, so it cannot be given a secret");
    await sandbox.restore(tree, packs);
    await sandbox.spawn(name, launch);
  } else await sandbox.stop(name);
  if (data || restarts.has(name))
    handle({ type: "files", what: "record", record: { type: "restartable", name, data } });
  return undefined;
}
