import { z } from "zod";
import { DormouseError } from "../protocol/errors.ts";
import type { HttpRequest } from "../protocol/guest.ts";
import { type Job, requestOf, splitJob } from "../protocol/jobs.ts";
import { parse } from "../protocol/schema-issues.ts";
import { label } from "../protocol/schemas.ts";

/** Of the job without its bulk. Linux takes 128 KiB in one argument. */
const MAX_JOB_BYTES = 512 * 1024;

const text = z.string().refine((value) => !value.includes("\0"), "expected no NUL character");
const path = z.string().refine((value) => value.isWellFormed(), "expected well-formed Unicode");
const count = z.int().nonnegative().optional();
const flag = z.boolean().optional();
const launch = {
  command: text,
  cwd: text.optional(),
  env: z.record(z.string().regex(/^[^=\0]+$/), text).optional(),
};

const job: z.ZodType<Job> = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("exec"), ...launch, timeoutMs: z.number().optional(), maxOutput: count, streamed: flag }),
  z.object({ kind: z.literal("spawn"), ...launch, name: label, restart: flag }),
  z.object({ kind: z.enum(["inspect", "stop"]), name: label }),
  z.object({ kind: z.literal("read"), path, offset: count, length: count }),
  z.object({ kind: z.literal("write"), path, mode: z.int().min(0).max(0o777).optional() }),
  z.object({ kind: z.literal("list"), path, recursive: flag }),
  z.object({ kind: z.enum(["stat", "remove", "mkdir"]), path }),
  z.object({ kind: z.literal("parcel"), paths: z.array(path) }),
]);

/** Checks what a sandbox asks of its workspace. */
export function jobIn({ method, url, body }: HttpRequest): { job: Job; bulk: Uint8Array } {
  const [head, bulk] = splitJob(body);
  if (head.length > MAX_JOB_BYTES)
    throw new DormouseError("limit_exceeded", `a command or path is over ${MAX_JOB_BYTES} bytes: use stdin or a file`);
  const checked = parse(job, JSON.parse(new TextDecoder().decode(head)), "options");
  const expected = requestOf({ kind: checked.kind } as Job);
  // The journal tells a command by these, and so whether it may be repeated.
  if (method !== expected.method || url !== expected.url) throw new DormouseError("invalid_request", "this is no job");
  return { job: checked, bulk };
}
