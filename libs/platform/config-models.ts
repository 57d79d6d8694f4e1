import type { Values } from "./settings.ts";
import { apiKey } from "./settings-kinds.ts";
import { BASE_URL_FORM, type DeclaredProvider, isBaseUrl } from "./settings-models.ts";

export interface ProviderSettings extends Omit<DeclaredProvider, "keys"> {
  name: string;
  keys: string[];
}

export interface ModelSettings extends Omit<Values["models"], "providers" | "aliases"> {
  providers: ProviderSettings[];
  /** Each name's `provider/model`s, in the order to try them. */
  aliases: Map<string, string[]>;
  /** The variables that keys are read from. */
  keyVariables: string[];
  /** These stop only the pool-manager: the other services may share its file, but lack its variables. */
  problems: string[];
}

/** The variables of the providers' own SDKs. Each key makes a provider that is named after its protocol. */
const STANDARD = [
  { protocol: "openai", key: "OPENAI_API_KEY", url: "OPENAI_BASE_URL", fallback: "https://api.openai.com/v1" },
  { protocol: "anthropic", key: "ANTHROPIC_API_KEY", url: "ANTHROPIC_BASE_URL", fallback: "https://api.anthropic.com" },
] as const;

export function modelSettingsOf(values: Values["models"], env: NodeJS.ProcessEnv): ModelSettings {
  const problems: string[] = [];
  const keyVariables = new Set<string>(STANDARD.map(({ key }) => key));

  const declared = new Map(Object.entries(values.providers ?? {}));
  for (const { protocol, key, url, fallback } of STANDARD) {
    if (!env[key]?.trim() || declared.has(protocol)) continue;
    const baseUrl = env[url]?.trim() || fallback;
    if (!isBaseUrl(baseUrl)) problems.push(`${url} is not valid: write ${BASE_URL_FORM}`);
    declared.set(protocol, { protocol, baseUrl, keys: [{ env: key }] });
  }

  function readKey(provider: string, variable: string): string {
    keyVariables.add(variable);
    const key = env[variable]?.trim() ?? "";
    const fault = key ? `is not valid: write ${apiKey.form}` : "is not set";
    if (!apiKey.parse(key)) problems.push(`${variable}, a key of the model provider ${provider}, ${fault}`);
    return key;
  }
  const providers = [...declared].map(([name, { keys = [], ...provider }]) => ({
    ...provider,
    name,
    keys: keys.map((key) => (typeof key === "string" ? key : readKey(name, key.env))),
  }));

  const aliases = new Map(Object.entries(values.aliases ?? {}).map(([name, models]) => [name, [models].flat()]));
  for (const [name, models] of aliases) {
    const stray = models.find((model) => !declared.has(model.slice(0, model.indexOf("/"))));
    if (stray)
      problems.push(`the alias ${name} in models.aliases has ${stray}, whose provider is not in models.providers`);
  }
  return { ...values, providers, aliases, keyVariables: [...keyVariables], problems };
}
