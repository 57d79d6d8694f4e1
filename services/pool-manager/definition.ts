import { z } from "zod";
import { parseRoutes } from "../../libs/egress/routes.ts";
import { parseEgress } from "../../libs/egress/rules.ts";
import { NAME, NAME_RULE } from "../../libs/protocol/address.ts";
import { toMilliseconds } from "../../libs/protocol/duration.ts";
import { DormouseError, messageOf } from "../../libs/protocol/errors.ts";
import type { Manifest } from "../../libs/protocol/manifest.ts";
import { parse } from "../../libs/protocol/schema-issues.ts";

/** A page of agents must fit one message. */
const MAX_MANIFEST_CHARACTERS = 32 * 1024;

const duration = (fallback: string) =>
  z
    .union([z.number(), z.string()])
    .default(fallback)
    .transform((value, context) => {
      try {
        return toMilliseconds(value);
      } catch (error) {
        context.addIssue({ code: "custom", message: messageOf(error) });
        return z.NEVER;
      }
    });

const name = z.string().regex(NAME, `expected ${NAME_RULE}`);
const aFunction = z.literal("function", "expected a function");

const definition = z.strictObject({
  name,
  description: z.string().max(1024).optional(),
  skills: z.array(z.string().min(1).max(128)).default([]),
  state: aFunction.optional(),
  input: z.literal("schema", "expected a Standard Schema, such as one made with zod").optional(),
  egress: z.array(z.string()).default([]),
  idempotent: z.array(z.string()).default([]),
  idleTimeout: duration("30m"),
  limits: z.strictObject({ turnTime: duration("30m"), blockedTime: duration("30s") }).prefault({}),
  onTask: aFunction,
});

/** Checks what a sandbox says of an agent's definition. */
export function manifestOf(json: string): Manifest {
  if (json.length > MAX_MANIFEST_CHARACTERS) {
    throw new DormouseError(
      "invalid_agent",
      `the agent's settings are longer than ${MAX_MANIFEST_CHARACTERS} characters`,
    );
  }
  const checked = parse(definition, JSON.parse(json), "agent", "invalid_agent");
  const { name, description, skills, egress, idempotent, idleTimeout, limits } = checked;
  parseEgress(egress);
  parseRoutes(idempotent);
  const times = { idleTimeoutMs: idleTimeout, turnTimeMs: limits.turnTime, blockedTimeMs: limits.blockedTime };
  return { name, description, skills, egress, idempotent, ...times };
}
