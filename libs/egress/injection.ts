import type { DeclaredSecret, Injection } from "../protocol/manifest.ts";
import type { Secret } from "../protocol/store.ts";
import { destinationOf, isPublic, parseAddress } from "./addresses.ts";
import type { HeaderHook } from "./broker.ts";
import { hostOf, isAddress, parseHosts } from "./hosts.ts";

const refusal = (message: string): Error => Object.assign(new Error(message), { code: "secret_unavailable" });

/** A name could lead anywhere, so without TLS only an address will do. */
export function mayCarrySecrets(url: URL): boolean {
  const host = hostOf(url);
  if (url.protocol === "https:" || host === "localhost") return true;
  return isAddress(host) && !isPublic(destinationOf(parseAddress(host)));
}

/** Which of an agent's secrets go with a request. A redirect is a request of its own, so none follows one. */
export class Injector {
  readonly #injections: (Injection & { name: string; matches(url: URL): boolean })[];
  readonly #secretNamed: (name: string) => Secret;

  constructor(declared: DeclaredSecret[], secretNamed: (name: string) => Secret) {
    this.#injections = declared.flatMap(({ name, injection }) =>
      injection ? [{ name, ...injection, matches: parseHosts(name, injection.hosts) }] : [],
    );
    this.#secretNamed = secretNamed;
  }

  namesFor(url: URL): string[] {
    return this.#injections.filter(({ matches }) => matches(url)).map(({ name }) => name);
  }

  readonly headersFor: HeaderHook = (url, sent) => {
    let headers = sent;
    for (const { name, header, format, matches } of this.#injections) {
      if (!matches(url)) continue;
      if (!mayCarrySecrets(url))
        throw refusal(`the secret ${name} is not sent to ${url.host} over plain http: use https`);
      const secret = this.#secretNamed(name);
      if ("problem" in secret) throw refusal(secret.problem);
      if (!/^[ -~]+$/.test(secret.value))
        throw refusal(`the secret ${name} is not printable ASCII, as a header must be`);
      const value = format.split("{}").join(secret.value);
      headers = [...headers.filter(([other]) => other.toLowerCase() !== header), [header, value]];
    }
    return headers;
  };
}
