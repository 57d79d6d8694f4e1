import { z } from "zod";
import { parseHosts } from "../egress/hosts.ts";
import { checkGitCredentials } from "../egress/proxy.ts";
import { parseRoutes } from "../egress/routes.ts";
import { parseConnect, parseEgress } from "../egress/rules.ts";
import { addressOf, NAME, NAME_RULE } from "../protocol/address.ts";
import { firstRunOf, OVERLAP_POLICIES } from "../protocol/cron.ts";
import { DormouseError } from "../protocol/errors.ts";
import type { Limits } from "../protocol/limits.ts";
import type { Manifest } from "../protocol/manifest.ts";
import { parse } from "../protocol/schema-issues.ts";
import { busyPolicy, duration, label } from "../protocol/schemas.ts";
import { agentSandbox, codeSandbox } from "./declared-sandboxes.ts";
import { declaredSecrets } from "./declared-secrets.ts";
import { lifecycle, lifecycleOf } from "./lifecycle.ts";

/** A page of agents must fit one message. */
const MAX_MANIFEST_CHARACTERS = 32 * 1024;

const name = z.string().regex(NAME, `expected ${NAME_RULE}`);
const aFunction = z.literal("function", "expected a function");

const tokens = z.int().positive().optional();

const declaredCron = z.strictObject({
  cron: label,
  timezone: label.default("UTC"),
  overlap: z.enum(OVERLAP_POLICIES).default("skip"),
  session: z.string().optional(),
  input: z.unknown().default(null),
});

const definition = z.strictObject({
  name,
  description: z.string().max(1024).optional(),
  skills: z.array(z.string().min(1).max(128)).default([]),
  state: aFunction.optional(),
  input: z.literal("schema", "expected a Standard Schema, such as one made with zod").optional(),
  egress: z.array(z.string()).default([]),
  idempotent: z.array(z.string()).default([]),
  connect: z.array(z.string()).default([]),
  telemetry: z.array(z.string()).default([]),
  secrets: declaredSecrets,
  resources: z.record(z.string(), aFunction).optional(),
  idleTimeout: duration.prefault("30m"),
  calls: z.array(name).default([]),
  busy: busyPolicy.default("queue"),
  cron: z.record(label, declaredCron).default({}),
  limits: z
    .strictObject({
      turnTime: duration.prefault("30m"),
      blockedTime: duration.prefault("30s"),
      taskTokens: tokens,
      sessionTokens: tokens,
    })
    .prefault({}),
  isolation: z.enum(["shared", "session"]).default("shared"),
  agentSandbox: agentSandbox.optional(),
  codeSandbox: codeSandbox.optional(),
  ...lifecycle.shape,
  serialize: aFunction.optional(),
  deserialize: aFunction.optional(),
  onTask: aFunction,
});

/** Checks what a sandbox says of an agent's definition. */
export function manifestOf(json: string, fleetLimits: Limits): Manifest {
  if (json.length > MAX_MANIFEST_CHARACTERS) {
    throw new DormouseError(
      "invalid_agent",
      `the agent's settings are longer than ${MAX_MANIFEST_CHARACTERS} characters`,
    );
  }
  const checked = parse(definition, JSON.parse(json), "agent", "invalid_agent");
  const { name, description, skills, egress, idempotent, calls, busy, idleTimeout, limits } = checked;
  const { connect, telemetry, secrets } = checked;
  parseEgress(egress);
  parseConnect(connect);
  parseHosts("telemetry", telemetry);
  for (const { name, injection } of secrets) parseHosts(`secrets.${name}.host`, injection?.hosts ?? []);
  parseRoutes(idempotent);
  parseEgress(checked.codeSandbox?.egress ?? [], "codeSandbox.egress");
  checkGitCredentials(checked.codeSandbox?.git ?? []);
  const times = { idleTimeoutMs: idleTimeout, turnTimeMs: limits.turnTime, blockedTimeMs: limits.blockedTime };
  if (!checked.serialize !== !checked.deserialize)
    throw new DormouseError("invalid_agent", "an agent needs both serialize and deserialize, or neither");
  const crons = Object.entries(checked.cron).map(
    ([cronName, { cron: expression, timezone, overlap, session = `cron-${cronName}`, input }]) => {
      firstRunOf({ expression, timezone, overlap }, Date.now());
      addressOf({ tenant: "any", agent: name, sessionId: session }, fleetLimits);
      return { name: cronName, expression, timezone, overlap, session, input: JSON.stringify(input) };
    },
  );
  const { taskTokens, sessionTokens } = limits;
  const reach = { egress, idempotent, connect, telemetry, secrets };
  const sandboxes = {
    isolation: checked.isolation === "session" ? checked.isolation : undefined,
    agentSandbox: checked.agentSandbox,
    codeSandbox: checked.codeSandbox,
  };
  const budgets = { taskTokens, sessionTokens };
  return {
    name,
    description,
    skills,
    ...reach,
    calls,
    crons,
    busy,
    ...budgets,
    ...times,
    ...sandboxes,
    ...lifecycleOf(checked, fleetLimits),
  };
}
