import { DormouseError } from "../protocol/errors.ts";
import type { GitCredential } from "../protocol/manifest.ts";
import { SECRET_NAME, SECRET_NAME_RULE } from "../protocol/store.ts";
import { authorityOf, parseAuthority, portOf } from "./hosts.ts";
import { mayCarrySecrets } from "./injection.ts";
import { type EgressRules, parseEgress } from "./rules.ts";

/** The requests that fetch and push make. */
const SMART_HTTP = [
  /^GET (?<repository>[^?]*)\/info\/refs\?service=git-(?:upload|receive)-pack$/,
  /^POST (?<repository>[^?]*)\/git-(?:upload|receive)-pack$/,
];

/** Servers differ in what they make of `%2f`, `%252e`, `..;` and the like, so a segment has to be an ordinary name. */
function isOrdinaryPath(path: string): boolean {
  try {
    const names = path.split("/").slice(1).map(decodeURIComponent);
    return names.every((name) => /^[\p{L}\p{N}_.~+@ -]+$/u.test(name) && /[^. ]/.test(name));
  } catch {
    return false;
  }
}

const pathOf = (url: URL): string => url.pathname.replace(/\/$/, "");

const withoutSuffix = (path: string): string => path.replace(/(?<=[^/])\.git$/, "");

/** Where git asks for `url`: in plain HTTP, so that the proxy can add a header, but at the real port. */
const plainOriginOf = (url: URL): string => new URL(`http://${authorityOf(url)}`).origin;

function problemOf({ url: text, username, secret }: GitCredential): string | undefined {
  const url = /^https?:\/\//.test(text) && URL.canParse(text) ? new URL(text) : undefined;
  if (
    !url ||
    url.href !== url.origin + url.pathname ||
    !parseAuthority(authorityOf(url)) ||
    !isOrdinaryPath(pathOf(url))
  )
    return 'needs a url like "https://github.com/acme", with no user name, password, query or wildcard';
  if (!mayCarrySecrets(url)) return `would send its secret to ${url.host} over plain http: use https`;
  if (!/^[^:\p{Cc}]+$/u.test(username)) return "needs a username, with no colon or control character";
  if (!SECRET_NAME.test(secret)) return `needs the name of a secret: ${SECRET_NAME_RULE}`;
  return undefined;
}

export function checkGitCredentials(git: GitCredential[]): void {
  for (const [index, credential] of git.entries()) {
    // By its place, since a wrong entry may hold a password.
    const problem = problemOf(credential);
    if (problem) throw new DormouseError("invalid_agent", `codeSandbox.git[${index}] ${problem}`);
  }
}

/** The variables that make git ask the proxy for these URLs in plain HTTP. They hold no secret. */
export function gitEnvironment(git: GitCredential[]): Record<string, string> {
  const urls = git.map(({ url }) => new URL(url)).filter(({ protocol }) => protocol === "https:");
  if (urls.length === 0) return {};
  const settings = urls.flatMap((url, index) => {
    const path = withoutSuffix(pathOf(url)) || "/";
    return [
      [`GIT_CONFIG_KEY_${index}`, `url.${plainOriginOf(url)}${path}.insteadOf`],
      [`GIT_CONFIG_VALUE_${index}`, url.origin + path],
    ];
  });
  return { GIT_CONFIG_COUNT: String(urls.length), ...Object.fromEntries(settings) };
}

interface GitEntry {
  url: URL;
  username: string;
  secret: string;
  /** The sandbox's, and the entry's own host. */
  rules: EgressRules;
}

/** Tells which requests are git's, for the repositories of an agent's `codeSandbox.git`. */
export class GitHosts {
  /** The longest path first. */
  readonly #entries: GitEntry[];

  constructor(git: GitCredential[], egress: string[]) {
    this.#entries = git
      .map(({ url: text, username, secret }) => {
        const url = new URL(text);
        return { url, username, secret, rules: parseEgress([...egress, authorityOf(url)], "codeSandbox.egress") };
      })
      .sort((a, b) => pathOf(b.url).length - pathOf(a.url).length);
  }

  /** Undoes `gitEnvironment`. It goes by the host alone, since git rewrites /acme-labs along with /acme. */
  realUrlOf(asked: URL): URL {
    if (!this.#isTlsHost(asked)) return asked;
    return Object.assign(new URL(asked), { protocol: "https:", port: String(portOf(asked)) });
  }

  /** Git does not rewrite the target of a redirect by itself. */
  plainLocationOf(location: string): string {
    if (!location.startsWith("https://") || !URL.canParse(location)) return location;
    const url = new URL(location);
    return this.#isTlsHost(url) ? plainOriginOf(url) + url.pathname + url.search : location;
  }

  entryFor(method: string, url: URL): GitEntry | undefined {
    const line = `${method} ${url.pathname}${url.search}`;
    const repository = SMART_HTTP.map((form) => form.exec(line)?.groups?.repository).find((path) => path !== undefined);
    if (repository === undefined || !isOrdinaryPath(repository)) return undefined;
    return this.#entries.find(
      (entry) =>
        entry.url.origin === url.origin &&
        (repository.startsWith(`${pathOf(entry.url)}/`) ||
          withoutSuffix(repository) === withoutSuffix(pathOf(entry.url))),
    );
  }

  #isTlsHost(url: URL): boolean {
    return this.#entries.some(
      (entry) => entry.url.protocol === "https:" && authorityOf(entry.url) === authorityOf(url),
    );
  }
}
