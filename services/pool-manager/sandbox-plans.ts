/** What an agent's choices come to under this node's settings. Nothing that it asks for is ever left out. */

import { fileURLToPath } from "node:url";
import type { Config } from "../../libs/platform/config.ts";
import { DormouseError } from "../../libs/protocol/errors.ts";
import type { DriverName, Manifest, SandboxChoice } from "../../libs/protocol/manifest.ts";
import type { Mount, SandboxLimits, SandboxSpec } from "../../libs/sandbox/driver.ts";

export type Kind = SandboxSpec["kind"];
export type Choices = Pick<Manifest, "agentSandbox" | "codeSandbox">;
export type CodeLimits = SandboxLimits & { commandTimeMs: number };

export interface Plan {
  /** Sandboxes with the same key are alike, and share a pool. */
  key: string;
  driver: DriverName;
  spec: SandboxSpec;
}

const SCRIPTS = { agent: "../../guest.cjs", code: "../../code-guest.cjs" };
/** As an agent writes them. */
const LIMIT_NAMES = {
  memoryBytes: "memory",
  cpus: "cpus",
  processes: "processes",
  diskBytes: "disk",
  commandTimeMs: "commandTime",
} as const;
const LIMITS = Object.keys(LIMIT_NAMES) as (keyof CodeLimits)[];

const lacking = (message: string): DormouseError => new DormouseError("invalid_config", message);

export const codeLimitsOf = ({ codeSandbox }: Choices, { codeSandbox: node }: Config): CodeLimits =>
  Object.fromEntries(
    LIMITS.map((name) => [name, Math.min(codeSandbox?.limits[name] ?? node[name], node[name])]),
  ) as Record<keyof CodeLimits, number>;

function assertWithinLimits({ codeSandbox }: Choices, { codeSandbox: node }: Config): void {
  for (const name of LIMITS) {
    const asked = codeSandbox?.limits[name] ?? 0;
    if (asked <= node[name]) continue;
    const setting = `codeSandbox.${name.replace(/Ms$/, "")}`;
    const problem = `codeSandbox.limits.${LIMIT_NAMES[name]} (${asked}) is above the node's ${setting} (${node[name]})`;
    throw lacking(`${problem}: an agent can only lower it`);
  }
}

function mountsOf(field: string, names: string[], { mounts }: Config): Mount[] {
  return [...new Set(names)].sort().map((name) => {
    if (Object.hasOwn(mounts, name)) return mounts[name] as Mount;
    throw lacking(`${field}.mounts has "${name}", which is not in the node's setting mounts`);
  });
}

/** Throws if the node's settings do not allow it. */
export function planOf(kind: Kind, choices: Choices, config: Config, usableBytes?: number): Plan {
  const field = `${kind}Sandbox` as const;
  const own = kind === "agent" ? config.sandbox : config.codeSandbox;
  const { driver = own.driver, image, mounts = [], gpus }: SandboxChoice = choices[field] ?? {};
  const { drivers, allowGpus } = config.sandbox;
  if (driver !== own.driver && !drivers.includes(driver))
    throw lacking(`${field}.driver is ${driver}, but the node's sandbox.drivers allows only ${drivers.join(", ")}`);
  if (gpus && !allowGpus) throw lacking(`${field}.gpus is set, but the node's sandbox.allowGpus is false`);
  if (gpus && driver === "bubblewrap") throw lacking(`${field}.gpus is set, but bubblewrap has no GPUs: use docker`);
  if (kind === "code") assertWithinLimits(choices, config);

  const { memoryBytes, cpus, processes, diskBytes } = kind === "agent" ? own : codeLimitsOf(choices, config);
  const spec: SandboxSpec = {
    kind,
    script: fileURLToPath(new URL(SCRIPTS[kind], import.meta.url)),
    limits: { memoryBytes, cpus, processes, diskBytes },
    usableBytes: kind === "agent" ? usableBytes : undefined,
    image,
    mounts: mountsOf(field, mounts, config),
    gpus,
  };
  return { key: JSON.stringify([driver, spec]), driver, spec };
}
