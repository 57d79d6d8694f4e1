import type { Body } from "../../../libs/backup/members.ts";
import { DormouseError } from "../../../libs/protocol/errors.ts";
import { assertWithin } from "../../../libs/protocol/limits.ts";
import type { Manifest } from "../../../libs/protocol/manifest.ts";
import { checkBundle, registryOf } from "../deploys.ts";
import type { BackupContext } from "./calls.ts";

export type AgentOutcome = "deployed" | "unchanged" | "kept";

const secretsOf = ({ secrets, codeSandbox }: Manifest): string[] => [
  ...secrets.map(({ name }) => name),
  ...(codeSandbox?.git ?? []).map(({ secret }) => secret),
];

function assertBundle(bytes: Buffer): void {
  try {
    const { code, source_map = "" } = JSON.parse(bytes.toString());
    if (typeof code === "string" && typeof source_map === "string") return;
  } catch {}
  throw new DormouseError("invalid_agent", "its bundle is malformed");
}

/** Deploys the versions in a file. Crons are not declared again: they are schedules of their sessions. */
export class AgentImport {
  readonly #context: BackupContext;
  readonly #tenant: string;
  readonly #secrets = new Set<string>();
  #parts: Uint8Array[] = [];
  #bytes = 0;

  constructor(context: BackupContext, tenant: string) {
    this.#context = context;
    this.#tenant = tenant;
  }

  addBytes({ data }: Body<"bundle">): void {
    this.#bytes += data.length;
    assertWithin("the size of a bundle", this.#bytes, "bundleBytes", this.#context.config.limits);
    if (data.length > 0) this.#parts.push(data);
  }

  /** An agent that is deployed already keeps its current version. */
  async take({ name, version, current }: Body<"agent">): Promise<AgentOutcome> {
    const { store } = this.#context;
    const agentPath = `${this.#tenant}.${name}`;
    const bundle = Buffer.concat(this.#parts);
    [this.#parts, this.#bytes] = [[], 0];
    const existing = await store.getAgent({ agentPath });
    for (const secret of existing ? secretsOf(existing.manifest) : []) this.#secrets.add(secret);
    if (existing?.version === version) return "unchanged";

    assertBundle(bundle);
    const checked = await checkBundle(this.#context, this.#tenant, bundle);
    if (checked.version !== version || checked.manifest.name !== name)
      throw new DormouseError("invalid_agent", `its bundle is not that of the version ${version}`);
    if (!existing || !current) for (const secret of secretsOf(checked.manifest)) this.#secrets.add(secret);
    if (current && !existing) {
      await store.register(checked);
      return "deployed";
    }
    await registryOf(this.#context).addVersion(checked);
    return "kept";
  }

  async missingSecrets(): Promise<string[]> {
    const present = new Set(await this.#context.store.listSecrets({ tenant: this.#tenant }));
    return [...this.#secrets].filter((name) => !present.has(name)).sort();
  }
}
