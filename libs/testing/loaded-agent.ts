import { bundleAgent } from "../bundler/bundle.ts";
import { Injector } from "../egress/injection.ts";
import { type EgressRules, parseEgress } from "../egress/rules.ts";
import { manifestOf } from "../host/definition.ts";
import { StackMapper } from "../host/source-map.ts";
import { turnRulesOf } from "../host/turn-rules.ts";
import { type Setting, settingNamed } from "../platform/settings.ts";
import { DormouseError } from "../protocol/errors.ts";
import { DEFAULT_LIMITS } from "../protocol/limits.ts";
import type { Manifest } from "../protocol/manifest.ts";
import { notSet, type Secret } from "../protocol/store.ts";
import { digestOf } from "../protocol/task-key.ts";
import type { TurnRules } from "../session/messages.ts";
import { GuestProcess } from "./guest-process.ts";

/** An agent's version, and the process that runs its turns. */
export interface LoadedAgent {
  code: string;
  injector: Injector;
  /** To its steps. */
  granted: Secret[];
  version: string;
  manifest: Manifest;
  egress: EgressRules;
  rules: TurnRules;
  codeLimits: { diskBytes: number; commandTimeMs: number };
  stacks: StackMapper;
  guest: GuestProcess;
}

function defaultOf(name: string): number {
  const setting = settingNamed(name) as Setting;
  return setting.kind.parse(setting.default as string) as number;
}

/** Refuses what a deploy would. */
export async function loadAgent(file: string, secrets: Record<string, string>): Promise<LoadedAgent> {
  const { code, source_map } = await bundleAgent(file);
  const stacks = new StackMapper(source_map);
  const guest = new GuestProcess(code);
  try {
    const { definition = "null", error } = await guest.inspect();
    if (error)
      throw new DormouseError("invalid_agent", `${file} does not load: ${stacks.map(error).stack ?? error.message}`);
    const manifest = manifestOf(definition, DEFAULT_LIMITS);
    const rules = turnRulesOf(manifest);
    const named = (name: string): Secret =>
      Object.hasOwn(secrets, name) ? { name, value: secrets[name] as string } : notSet(name);
    const granted = manifest.secrets.filter(({ injection }) => !injection).map(({ name }) => named(name));
    guest.send({ type: "secrets", granted });
    const injector = new Injector(manifest.secrets, named);
    const egress = parseEgress(manifest.egress);
    const { diskBytes = defaultOf("codeSandbox.diskBytes"), commandTimeMs = defaultOf("codeSandbox.commandTime") } =
      manifest.codeSandbox?.limits ?? {};
    const codeLimits = { diskBytes, commandTimeMs };
    return { code, version: digestOf(code), manifest, egress, injector, granted, rules, codeLimits, stacks, guest };
  } catch (error) {
    await guest.close();
    throw error;
  }
}
