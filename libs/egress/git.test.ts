import { expect, test } from "vitest";
import { checkGitCredentials, GitHosts, gitEnvironment } from "./git.ts";
import { refuseAddress } from "./rules.ts";

const entry = (url, secret = "TOKEN") => ({ url, username: "me", secret });
const REFS = "/info/refs?service=git-upload-pack";
const hosts = new GitHosts([entry("https://git.test/acme"), entry("https://git.test/acme/site.git", "SITE")], []);
const entryFor = (url, method = "GET") => hosts.entryFor(method, hosts.realUrlOf(new URL(url)));

test("git is told to ask in plain HTTP, at the real port", () => {
  expect(gitEnvironment([entry("http://10.0.0.1/a")])).toEqual({});
  expect(gitEnvironment([entry("https://git.test/acme/app.git"), entry("https://other.test:8443")])).toEqual({
    GIT_CONFIG_COUNT: "2",
    GIT_CONFIG_KEY_0: "url.http://git.test:443/acme/app.insteadOf",
    GIT_CONFIG_VALUE_0: "https://git.test/acme/app",
    GIT_CONFIG_KEY_1: "url.http://other.test:8443/.insteadOf",
    GIT_CONFIG_VALUE_1: "https://other.test:8443/",
  });
  expect(hosts.realUrlOf(new URL("http://git.test:443/a?b")).href).toBe("https://git.test/a?b");
});

test("the entry with the longest path gives the secret", () => {
  expect(entryFor(`http://git.test:443/acme/group/my%20app.git${REFS}`).secret).toBe("TOKEN");
  expect(entryFor("http://git.test:443/acme/site/git-receive-pack", "POST").secret).toBe("SITE");
});

test("an entry allows its name, but no private address behind it", () => {
  const url = `https://git.test/acme/app${REFS}`;
  expect(refuseAddress(entryFor(url).rules, new URL(url), "10.0.0.1")).toContain("codeSandbox.egress");
});

test.each([
  ...["/acme-evil/app", "/other/acme", "/acme/../other", "/acme/%2e%2e/other", "/acme/..%2fother", "/acme/..;/other"],
  ...["/acme/..\\other", "/acme/..%5cother", "/acme/%252e%252e/other", "/acme//other", "/acme/%c0%ae", "/acme/..%20"],
  "/acme/app/settings?next=",
])("%s gets no secret", (path) => {
  expect(entryFor(`http://git.test:443${path}${REFS}`)).toBeUndefined();
});

test.each([
  ["GET", `http://git.test/acme/app${REFS}`],
  ["GET", `http://git.test.evil.test:443/acme/app${REFS}`],
  ["GET", `https://git.test:8443/acme/app${REFS}`],
  ["GET", `https://git.test/acme/app${REFS}&more=1`],
  ["GET", "https://git.test/acme/app/info/refs"],
  ["DELETE", "https://git.test/acme/app/git-receive-pack"],
])("%s %s gets no secret", (method, url) => {
  expect(entryFor(url, method)).toBeUndefined();
});

test.each([
  [entry("git@git.test:acme"), "needs a url"],
  [entry("https://me:hunter22@git.test/acme"), "needs a url"],
  [entry("https://git.test/acme?a"), "needs a url"],
  [entry("https://*.git.test/acme"), "needs a url"],
  [entry("https://git.test/acme/*"), "needs a url"],
  [entry("http://git.test/acme"), "would send its secret to git.test over plain http"],
  [{ ...entry("https://git.test"), username: "a:b" }, "needs a username"],
  [entry("https://git.test", "hunter22!"), "needs the name of a secret"],
])("%j is refused at deploy, without being quoted", (wrong, problem) => {
  const check = () => checkGitCredentials([entry("https://git.test/"), entry("http://127.0.0.1:81/a.git"), wrong]);
  const message = expect.stringContaining(`codeSandbox.git[2] ${problem}`);
  expect(check).toThrow(expect.objectContaining({ code: "invalid_agent", message }));
  expect(check).not.toThrow("hunter22");
});
