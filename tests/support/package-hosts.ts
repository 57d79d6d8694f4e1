import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";

export const GIT_USER = "deploy";
export const GIT_PASSWORD = "stand-in-git-password";

const WHEEL = "greeting-1.0-py3-none-any.whl";
const SOURCES = {
  "greeting.py": 'TEXT = "hello from pip"\n',
  "greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
  "greeting-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
  "greeting-1.0.dist-info/RECORD": "",
  "package/package.json": '{ "name": "greeting", "version": "1.0.0" }',
  "package/index.js": 'module.exports = "hello from npm";\n',
  "seed/README": "hello from git\n",
};

/** Git without the machine's configuration. */
const GIT_ENVIRONMENT = {
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_TERMINAL_PROMPT: "0",
  GIT_AUTHOR_NAME: "test",
  GIT_AUTHOR_EMAIL: "test@example.test",
  GIT_COMMITTER_NAME: "test",
  GIT_COMMITTER_EMAIL: "test@example.test",
};

/**
 * Serves the same things over https and http, at `address`, as `host`:
 *
 * - `/hello`, and `/redirect?to=URL`
 * - `/simple/`, a Python index with the package `greeting` (`greeting.TEXT`)
 * - `/npm/`, a registry with the package `greeting`
 * - `/git/acme/app.git` and `/git/acme-labs/app.git`, which want `GIT_USER` and `GIT_PASSWORD`;
 *   `/git/acme/moved.git`, which redirects to the first; and `/git/acme-open/app.git`, which anyone may read
 */
export async function startPackageHosts(address, host = address) {
  const folder = mkdtempSync(join(tmpdir(), "dormouse-hosts-"));
  const env = { PATH: process.env.PATH, ...GIT_ENVIRONMENT };
  const run = (script) => execFileSync("sh", ["-ec", script], { cwd: folder, env, encoding: "utf8", stdio: "pipe" });
  const read = (name) => readFileSync(join(folder, name));
  for (const [path, text] of Object.entries(SOURCES)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
  run(`
    openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=packages -keyout key.pem -out ca.pem \
      -addext subjectAltName=IP:${address},DNS:${host}
    python3 -m zipfile -c ${WHEEL} greeting.py greeting-1.0.dist-info
    tar -czf greeting.tgz package
    git -C seed init -b main && git -C seed add . && git -C seed commit -m Start
    for owner in acme acme-labs acme-open; do git clone --bare seed git/$owner/app.git; done`);

  async function serveGit(request, response, url) {
    const isKnown = request.headers.authorization === `Basic ${btoa(`${GIT_USER}:${GIT_PASSWORD}`)}`;
    if (!isKnown && !url.pathname.startsWith("/git/acme-open/"))
      return response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
    if (url.pathname.includes("/moved.git/"))
      return response.writeHead(301, { location: url.href.replace("/moved.git/", "/app.git/") }).end();
    const backend = spawn("git", ["http-backend"], {
      stdio: ["pipe", "pipe", "ignore"],
      env: {
        ...env,
        GIT_PROJECT_ROOT: folder,
        GIT_HTTP_EXPORT_ALL: "1",
        GIT_PROTOCOL: request.headers["git-protocol"],
        REMOTE_USER: isKnown ? GIT_USER : undefined,
        REQUEST_METHOD: request.method,
        PATH_INFO: url.pathname,
        QUERY_STRING: url.search.slice(1),
        CONTENT_TYPE: request.headers["content-type"],
        HTTP_CONTENT_ENCODING: request.headers["content-encoding"],
      },
    });
    request.pipe(backend.stdin).on("error", () => response.destroy());
    const output = await buffer(backend.stdout);
    const end = output.indexOf("\r\n\r\n");
    const lines = output.toString("latin1", 0, end).split("\r\n");
    const { Status = "200", ...headers } = Object.fromEntries(lines.map((line) => line.split(": ")));
    response.writeHead(Number.parseInt(Status, 10), headers).end(output.subarray(end + 4));
  }

  const requests = [];
  function serve(request, response) {
    const url = new URL(request.url, `${request.socket.encrypted ? "https" : "http"}://${request.headers.host}`);
    requests.push({ method: request.method, url: url.href, authorization: request.headers.authorization });
    if (url.pathname.startsWith("/git/")) return serveGit(request, response, url);
    if (url.pathname === "/redirect") return response.writeHead(302, { location: url.searchParams.get("to") }).end();
    const release = { name: "greeting", version: "1.0.0", dist: { tarball: `${url.origin}/npm/greeting.tgz` } };
    const releases = { name: "greeting", "dist-tags": { latest: "1.0.0" }, versions: { "1.0.0": release } };
    const [type, body] =
      {
        "/hello": ["text/plain", "hello from curl"],
        "/simple/greeting/": ["text/html", `<!DOCTYPE html><a href="/${WHEEL}">${WHEEL}</a>`],
        [`/${WHEEL}`]: ["application/zip", read(WHEEL)],
        "/npm/greeting": ["application/json", JSON.stringify(releases)],
        "/npm/greeting.tgz": ["application/gzip", read("greeting.tgz")],
      }[url.pathname] ?? [];
    if (body) response.setHeader("content-type", type).end(body);
    else response.writeHead(404).end();
  }

  const servers = [createTlsServer({ key: read("key.pem"), cert: read("ca.pem") }, serve), createServer(serve)];
  await Promise.all(servers.map((server) => once(server.listen(0, address), "listening")));
  const [tlsPort, plainPort] = servers.map((server) => server.address().port);
  return {
    https: `https://${host}:${tlsPort}`,
    http: `http://${host}:${plainPort}`,
    /** The rules that allow both. */
    egress: [...new Set([host, address])].flatMap((each) => [`${each}:${tlsPort}`, `${each}:${plainPort}`]),
    /** The certificate, which is its own authority. A node needs `caFile` in NODE_EXTRA_CA_CERTS to add git's secret. */
    ca: read("ca.pem").toString(),
    caFile: join(folder, "ca.pem"),
    requests,
    /** The subjects of a repository's commits, the newest first. */
    commitsOf: (repository) => run(`git -C git/${repository} log --format=%s main`).trim().split("\n"),
    close() {
      for (const server of servers) server.close().closeAllConnections();
      rmSync(folder, { recursive: true });
    },
  };
}

/**
 * Points pip and npm at `origin`, has every tool trust `caFile`, and turns off their configuration files, update checks
 * and audits. Add it to an empty environment, not to the machine's.
 */
export const toolEnvironment = (origin, caFile) => ({
  ...GIT_ENVIRONMENT,
  GIT_SSL_CAINFO: caFile,
  CURL_CA_BUNDLE: caFile,
  PIP_CONFIG_FILE: "/dev/null",
  PIP_INDEX_URL: `${origin}/simple/`,
  PIP_CERT: caFile,
  PIP_DISABLE_PIP_VERSION_CHECK: "1",
  PIP_NO_CACHE_DIR: "1",
  // pip shows why a tunnel failed only when it tries again.
  PIP_RETRIES: "1",
  npm_config_userconfig: "/nonexistent/user",
  npm_config_globalconfig: "/nonexistent/global",
  npm_config_registry: `${origin}/npm/`,
  npm_config_cafile: caFile,
  npm_config_audit: "false",
  npm_config_fund: "false",
  npm_config_update_notifier: "false",
  npm_config_fetch_retries: "0",
});
