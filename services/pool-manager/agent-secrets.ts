import { isDeepStrictEqual } from "node:util";
import type { HeaderHook } from "../../libs/egress/broker.ts";
import { Injector } from "../../libs/egress/injection.ts";
import { Mask } from "../../libs/host/mask.ts";
import type { AgentVersion, Manifest } from "../../libs/protocol/manifest.ts";
import { notSet, type Secret, type SecretStore } from "../../libs/protocol/store.ts";

/** For turns that are already running. Each new one reads them itself. */
const REFRESH_MS = 1000;
/** A value that was replaced may still be in a turn's hands, or on its way back. */
const VALUES_MASKED = 4;

/** Git's are read and masked like the others, but are neither granted to steps nor added to the agent's requests. */
export const secretNamesOf = ({ secrets, codeSandbox }: Manifest): string[] => [
  ...new Set([...secrets.map(({ name }) => name), ...(codeSandbox?.git ?? []).map(({ secret }) => secret)]),
];

/** The secrets that an agent's version declares, in this node's memory only. */
export class AgentSecrets {
  /** Of all of them. */
  mask = new Mask([]);
  readonly headersFor: HeaderHook;
  readonly #read: () => Promise<Secret[]>;
  readonly #onChange: (granted: Secret[]) => void;
  readonly #injector: Injector;
  readonly #grantedNames: string[];
  readonly #recentValues = new Map<string, string[]>();
  #secrets: Secret[] = [];
  #askedAt = 0;
  #validAt = 0;

  constructor({ tenant, manifest }: AgentVersion, store: SecretStore, onChange: (granted: Secret[]) => void) {
    const names = secretNamesOf(manifest);
    this.#read = () => store.readSecrets({ tenant, names });
    this.#onChange = onChange;
    this.#injector = new Injector(manifest.secrets, (name) => this.named(name));
    this.headersFor = this.#injector.headersFor;
    this.#grantedNames = manifest.secrets.filter(({ injection }) => !injection).map(({ name }) => name);
  }

  get granted(): Secret[] {
    return this.#grantedNames.map((name) => this.named(name));
  }

  /**
   * Of those that a request to `url` can carry. Holding back part of a stream shows how a secret begins,
   * so no other host's response may be held back for one.
   */
  maskFor(url: URL): Mask {
    const names = [...this.#grantedNames, ...this.#injector.namesFor(url)];
    return new Mask(names.flatMap((name) => this.#recentValues.get(name) ?? []));
  }

  async refresh(): Promise<void> {
    const askedAt = performance.now();
    this.#askedAt = askedAt;
    const secrets = await this.#read();
    if (askedAt < this.#validAt) return;
    this.#validAt = askedAt;
    if (isDeepStrictEqual(secrets, this.#secrets)) return;
    this.#secrets = secrets;
    for (const secret of secrets) {
      if ("problem" in secret) continue;
      const others = this.#recentValues.get(secret.name)?.filter((value) => value !== secret.value) ?? [];
      this.#recentValues.set(secret.name, [secret.value, ...others].slice(0, VALUES_MASKED));
    }
    this.mask = new Mask([...this.#recentValues.values()].flat());
    this.#onChange(this.granted);
  }

  /** While the state-store is away, running turns go on with the values that they have. */
  keepFresh(): void {
    if (performance.now() - this.#askedAt >= REFRESH_MS) this.refresh().catch(() => {});
  }

  named(name: string): Secret {
    return this.#secrets.find((secret) => secret.name === name) ?? notSet(name);
  }
}
