/** The `agentSandbox` and `codeSandbox` of an agent's definition. Whether a node has what they ask for is checked there. */

import { z } from "zod";
import { size } from "../platform/settings-kinds.ts";
import { IMAGE, IMAGE_FORM } from "../platform/settings-sandboxes.ts";
import { NAME, NAME_RULE } from "../protocol/address.ts";
import { messageOf } from "../protocol/errors.ts";
import { type CodeSandboxChoice, DRIVERS } from "../protocol/manifest.ts";
import { duration } from "../protocol/schemas.ts";
import { MAX_AGENT_SECRETS } from "../protocol/store.ts";
import { assertEnvironment } from "../workspace/launch-checks.ts";

const MiB = 2 ** 20;

const bytes = (leastMiB: number) =>
  z
    .union([z.number(), z.string()])
    .transform((value) => size.parse(String(value)))
    .pipe(z.number(`expected ${size.form}`).min(leastMiB * MiB, `expected at least ${leastMiB}MiB`));

const gitCredential = z.strictObject({
  url: z.string(),
  secret: z.string(),
  username: z.string().default("x-access-token"),
});

const environment = z.record(z.string(), z.string()).check(({ value, issues }) => {
  try {
    assertEnvironment(value);
  } catch (error) {
    issues.push({ code: "custom", message: messageOf(error), input: value });
  }
});

export const agentSandbox = z.strictObject({
  driver: z.enum(DRIVERS).optional(),
  image: z.string().regex(IMAGE, `expected ${IMAGE_FORM}`).optional(),
  mounts: z.array(z.string().regex(NAME, `expected a name in the node's mounts: ${NAME_RULE}`)).optional(),
  gpus: z.union([z.int().positive(), z.literal("all")], 'expected a number from 1 up, or "all"').optional(),
});

export const codeSandbox = agentSandbox
  .extend({
    egress: z.array(z.string()).default([]),
    git: z.array(gitCredential).max(MAX_AGENT_SECRETS).default([]),
    exclude: z.array(z.string().min(1)).default([]),
    env: environment.default({}),
    limits: z
      .strictObject({
        memory: bytes(64).optional(),
        cpus: z.number().min(0.01).optional(),
        processes: z.int().min(16).optional(),
        disk: bytes(1).optional(),
        commandTime: duration.pipe(z.number().min(1, "expected at least 1ms")).optional(),
      })
      .prefault({}),
  })
  .transform(({ limits: { memory, cpus, processes, disk, commandTime }, ...rest }): CodeSandboxChoice => {
    const limits = { memoryBytes: memory, cpus, processes, diskBytes: disk, commandTimeMs: commandTime };
    return { ...rest, limits };
  });
