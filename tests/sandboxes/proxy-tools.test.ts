import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { gitEnvironment } from "../../libs/egress/proxy.ts";
import { GIT_PASSWORD, GIT_USER, startPackageHosts, toolEnvironment } from "../support/package-hosts.ts";
import { startProxy } from "../support/proxy.ts";

const ADDRESS = "127.0.0.2";
const PIP = `python3 -m pip install -q --target lib greeting && PYTHONPATH=lib python3 -c "import greeting; print(greeting.TEXT)"`;
const NPM = `echo {} > package.json && npm install greeting && node -p "require('greeting')"`;

let hosts;
beforeAll(async () => {
  // Only the proxy can resolve this name, so a tool that went round it would fail.
  hosts = await startPackageHosts(ADDRESS, "packages.test");
});
beforeEach(() => void hosts.requests.splice(0));
afterAll(() => hosts.close());

async function setUp({
  origin = hosts.https,
  egress = hosts.egress,
  git = [],
  secrets = { TOKEN: GIT_PASSWORD },
} = {}) {
  const { port, decisions } = await startProxy({ address: ADDRESS, egress, git, secrets, ca: hosts.ca });
  const home = mkdtempSync(join(tmpdir(), "dormouse-tools-"));
  onTestFinished(() => rmSync(home, { recursive: true }));
  const proxy = `http://127.0.0.1:${port}`;
  const env = {
    PATH: process.env.PATH,
    HOME: home,
    http_proxy: proxy,
    https_proxy: proxy,
    ...toolEnvironment(origin, hosts.caFile),
    ...gitEnvironment(git),
  };
  const run = (script) =>
    new Promise((resolve) =>
      execFile("sh", ["-ec", script], { cwd: home, env }, (error, stdout, stderr) =>
        resolve(`${stdout}${stderr}${error ? "FAILED" : "OK"}`),
      ),
    );
  return { run, decisions };
}

const ok = (text) => expect.stringMatching(new RegExp(`${text}[^]*OK$`));
const failed = (text) => expect.stringMatching(new RegExp(`${text}[^]*FAILED$`));
const RULE = 'add "packages.test:\\d+" to its codeSandbox.egress list';

describe.each(["https", "http"])("over %s", (scheme) => {
  const tools = {
    curl: (origin) => `curl -sS --fail-with-body ${origin}/hello`,
    pip: () => `PIP_TRUSTED_HOST=${scheme === "http" ? "packages.test" : ""} ${PIP}`,
    npm: () => NPM,
    git: (origin) => `git clone -q ${origin}/git/acme-open/app.git && cat app/README`,
  };

  test.each(Object.keys(tools))("%s reaches a listed host", async (tool) => {
    const origin = hosts[scheme];
    const { run, decisions } = await setUp({ origin });
    expect(await run(tools[tool](origin))).toEqual(ok(`hello from ${tool}`));
    const plain = hosts.requests.map(({ method, url }) => ({ method, target: url.split("?")[0] }));
    if (scheme === "http") expect(decisions).toEqual(plain);
    else
      expect(new Set(decisions.map(({ method, target }) => `${method} https://${target}`))).toEqual(
        new Set([`CONNECT ${origin}`]),
      );
  });

  test.each([
    ["curl", { https: "403", http: RULE }],
    ["pip", { https: RULE, http: "No matching distribution" }],
    ["npm", { https: RULE, http: RULE }],
    ["git", { https: "403", http: RULE }],
  ])("%s is refused at an unlisted one, and shows what it can of the cause", async (tool, shown) => {
    const origin = hosts[scheme];
    const { run, decisions } = await setUp({ origin, egress: [] });
    expect(await run(tools[tool](origin))).toEqual(failed(shown[scheme]));
    expect(decisions[0].refusal).toMatch(new RegExp(RULE));
    expect(hosts.requests).toEqual([]);
  });

  test("a redirect is checked again", async () => {
    const { run, decisions } = await setUp();
    const follow = (to) => run(`curl -sSfL "${hosts[scheme]}/redirect?to=${to}/hello"`);
    expect(await follow(hosts.http)).toEqual(ok("hello from curl"));
    expect(await follow(hosts.http.replace("packages", "unlisted"))).toEqual(failed("403"));
    expect(decisions.at(-1)).toMatchObject({
      target: expect.stringContaining("unlisted.test"),
      refusal: expect.any(String),
    });
  });
});

describe("git with a credential", () => {
  const entry = (path, origin = hosts.https) => [{ url: `${origin}/git/${path}`, username: GIT_USER, secret: "TOKEN" }];
  const addressesOnly = () => hosts.egress.filter((rule) => rule.startsWith(ADDRESS));

  test("clones and pushes, with no rule for the name, and never sees the secret", async () => {
    const { run, decisions } = await setUp({ egress: addressesOnly(), git: entry("acme") });
    // Over http.postBuffer, so that the push is chunked.
    const output = await run(`
      export GIT_TRACE_CURL=$HOME/trace GIT_TRACE_CURL_NO_DATA=1 GIT_TRACE_REDACT=0
      git clone -q ${hosts.https}/git/acme/app.git
      head -c 3000000 /dev/urandom > app/data
      git -C app add . && git -C app commit -qm "Add data" && git -C app push -q
      env; cat app/.git/config trace`);
    expect(output).toEqual(ok(`url = ${hosts.https}/git/acme/app.git[^]*Transfer-Encoding: chunked`));
    for (const secret of [GIT_PASSWORD, btoa(`${GIT_USER}:${GIT_PASSWORD}`)]) expect(output).not.toContain(secret);
    expect(hosts.commitsOf("acme/app.git")).toEqual(["Add data", "Start"]);
    expect(decisions).toContainEqual({ method: "POST", target: `${hosts.https}/git/acme/app.git/git-receive-pack` });
  });

  test.each([
    ["acme/app", "acme/app.git"],
    ["acme/app.git", "acme/app"],
    ["acme/", "acme/moved.git"],
  ])("for %s clones %s", async (path, repository) => {
    const { run } = await setUp({ egress: addressesOnly(), git: entry(path) });
    expect(await run(`git clone -q ${hosts.https}/git/${repository} app && cat app/README`)).toEqual(
      ok("hello from git"),
    );
  });

  test("gives a sibling no secret, and leaves it to the egress rules", async () => {
    const clone = (owner) => `git clone -q ${hosts.https}/git/${owner}/app.git && cat app/README`;
    const listed = await setUp({ git: entry("acme") });
    expect(await listed.run(clone("acme-labs"))).toEqual(failed("could not read Username"));
    expect(await listed.run(clone("acme-open"))).toEqual(ok("hello from git"));
    const unlisted = await setUp({ egress: addressesOnly(), git: entry("acme") });
    expect(await unlisted.run(clone("acme-open"))).toEqual(failed(RULE));
    expect(hosts.requests.filter(({ authorization }) => authorization)).toEqual([]);
  });

  test.each([
    [{}, "the secret TOKEN is not set"],
    [{ TOKEN: "another-password" }, "did not accept the secret TOKEN"],
  ])("and the secrets %j shows the cause", async (secrets, cause) => {
    const { run } = await setUp({ git: entry("acme"), secrets });
    expect(await run(`git clone -q ${hosts.https}/git/acme/app.git`)).toEqual(failed(cause));
  });

  test("sends nothing to a host whose certificate is for another name", async () => {
    const origin = hosts.https.replace("packages", "other");
    const { run } = await setUp({ git: entry("acme", origin) });
    expect(await run(`git clone -q ${origin}/git/acme/app.git`)).toEqual(failed("does not match certificate"));
    expect(hosts.requests).toEqual([]);
  });
});
