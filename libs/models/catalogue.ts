import type { ModelSettings } from "../platform/config-models.ts";
import { ModelError, quoted } from "./failures.ts";
import { Provider } from "./provider.ts";
import type { Route } from "./routes.ts";

export interface Target {
  provider: Provider;
  /** As the provider knows it. */
  model: string;
  /** As `provider/model`. */
  name: string;
}

/** Turns the name in a request into the models to try. */
export class Catalogue {
  readonly #settings: ModelSettings;
  readonly #providers: Map<string, Provider>;

  constructor(settings: ModelSettings) {
    this.#settings = settings;
    this.#providers = new Map(settings.providers.map((provider) => [provider.name, new Provider(provider)]));
  }

  /** At least one, or it throws a ModelError. */
  targetsOf(name: string, { protocol, path, defaultModel, embeds }: Route): Target[] {
    const first = [...this.#providers.values()].find(({ settings }) => settings.protocol === protocol);
    if (!first) {
      const prefix = protocol.toUpperCase();
      const fix = `set ${prefix}_API_KEY (and ${prefix}_BASE_URL for a server of your choice) or models.providers`;
      throw new ModelError(
        400,
        "no_provider",
        `No model provider speaks the ${protocol} protocol: ${fix} where the pool-manager or \`dormouse dev\` runs`,
      );
    }
    const lookUp = (wanted: string): Target[] =>
      (this.#settings.aliases.get(wanted) ?? [wanted])
        .map((model) => this.#targetOf(model, first))
        .filter(({ provider, model }) => model && provider.settings.protocol === protocol);

    if (name === "default") {
      const chosen = this.#settings.default ?? (this.#settings.aliases.has(name) && name);
      const targets = chosen && !embeds ? lookUp(chosen) : [];
      return targets.length > 0 ? targets : lookUp(defaultModel);
    }
    const targets = lookUp(name);
    if (targets.length > 0) return targets;
    const message = `${quoted(name)} names no model of a provider with the ${protocol} protocol, which /v1${path} needs`;
    throw new ModelError(404, "model_not_found", message);
  }

  /** A slash may be part of a model's own name, as in `meta-llama/Llama-3.3-70B`. */
  #targetOf(name: string, first: Provider): Target {
    const [prefix = ""] = name.split("/", 1);
    const provider = prefix === name ? undefined : this.#providers.get(prefix);
    if (provider) return { provider, model: name.slice(prefix.length + 1), name };
    return { provider: first, model: name, name: `${first.settings.name}/${name}` };
  }
}
