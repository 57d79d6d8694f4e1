import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { configOf, DEFAULT_TENANT } from "../platform/config.ts";
import { SETTINGS } from "../platform/settings.ts";
import { NO_FILE, readSettings } from "../platform/settings-sources.ts";
import type { ServiceName } from "../protocol/api.ts";
import type { DataFolder } from "./data-folder.ts";

const WILDCARD_HOSTS = ["0.0.0.0", "::"];

/** Made on first use and synced, since the secrets are lost with it. Its folder keeps itself out of git. */
function ensureSecretsKey(folder: DataFolder): string {
  const dir = join(folder.pathOf("lock"), "../secrets");
  const file = join(dir, "key");
  if (!existsSync(file)) {
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    writeFileSync(join(dir, ".gitignore"), "*\n");
    writeFileSync(`${file}.partial`, randomBytes(32).toString("base64url"), { mode: 0o600, flush: true });
    renameSync(`${file}.partial`, file);
  }
  return readFileSync(file, "utf8").trim();
}

/** The user's settings, read once and dealt out so that each service of a local fleet gets only what it needs. */
export class FleetSettings {
  readonly partitions: number;
  /** The gateway's port, if the user set one. */
  readonly port: number | undefined;
  readonly apiKey: string;
  readonly #host: string;
  readonly #env: NodeJS.ProcessEnv;
  readonly #modelKeyVariables: string[];
  readonly #texts: Record<string, string>;

  constructor(env: NodeJS.ProcessEnv, folder: DataFolder) {
    const written = readSettings({ env });
    const config = configOf(written, { env });
    const folderKey = folder.ensureApiKey();
    this.partitions = config.partitions;
    this.port = written.has("port") ? config.port : undefined;
    this.apiKey = written.get("apiKey")?.text ?? folderKey;
    this.#host = config.host;
    this.#env = env;
    this.#modelKeyVariables = config.models.keyVariables;
    this.#texts = {
      ...Object.fromEntries([...written].map(([name, { text }]) => [name, text])),
      ...(config.storage ? {} : { "storage.folder": folder.pathOf("storage") }),
      // The folder's key works beside the user's, so that the command line needs no key and none of theirs is stored.
      apiKeys: [...config.apiKeys, [folderKey, DEFAULT_TENANT]].map(([key, tenant]) => `${tenant}:${key}`).join(),
      secretsKey: config.secretsKey ?? ensureSecretsKey(folder),
      healthPort: "0",
    };
  }

  urlOf(port: number): string {
    const host = WILDCARD_HOSTS.includes(this.#host) ? "127.0.0.1" : this.#host;
    return `http://${host.includes(":") ? `[${host}]` : host}:${port}`;
  }

  /** `own` holds further settings, by name. Each `undefined` in the result removes an inherited variable. */
  environmentFor(service: ServiceName, own: Record<string, string>): NodeJS.ProcessEnv {
    const texts = { ...this.#texts, ...own };
    // The file may hold secrets that are not this service's.
    const env: NodeJS.ProcessEnv = { ...this.#env, DORMOUSE_CONFIG: NO_FILE, DORMOUSE_URL: undefined };
    if (service !== "pool-manager") for (const variable of this.#modelKeyVariables) env[variable] = undefined;
    for (const { name, variable, only } of SETTINGS)
      env[variable] = !only || only.includes(service) ? texts[name] : undefined;
    return env;
  }
}
