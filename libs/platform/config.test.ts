import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { DEFAULT_LIMITS } from "../protocol/limits.ts";
import { loadConfig } from "./config.ts";

const MiB = 2 ** 20;
const SECRET = "hunter2";
const S3 = { url: "http://127.0.0.1:9000", bucket: "b", accessKey: "a", secretKey: SECRET };

function load({ file, env = {}, flags } = {}) {
  const cwd = mkdtempSync(join(tmpdir(), "dormouse-config-"));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  if (file) writeFileSync(join(cwd, "dormouse.config.json"), typeof file === "string" ? file : JSON.stringify(file));
  return loadConfig({ cwd, env, flags });
}

test("the defaults are on loopback and admit nobody", () => {
  expect(load()).toMatchObject({
    natsUrl: "nats://127.0.0.1:4222",
    redisUrl: "redis://127.0.0.1:6379",
    host: "127.0.0.1",
    port: 7070,
    healthPort: 0,
    storage: undefined,
    apiKeys: new Map(),
    limits: DEFAULT_LIMITS,
    streams: { tasksBytes: 256 * MiB, resultsBytes: 1024 * MiB, retentionMs: 86_400_000 },
  });
});

test("a flag beats a variable, which beats the file", () => {
  const config = load({
    file: { port: 1, partitions: 1, healthPort: 1 },
    env: { DORMOUSE_PORT: "2", DORMOUSE_PARTITIONS: "2", DORMOUSE_HEALTH_PORT: "" },
    flags: { port: 0, partitions: undefined },
  });
  expect(config).toMatchObject({ port: 0, partitions: 2, healthPort: 1 });
});

test.each([
  ["16MiB", 16 * MiB],
  ["1.5 gb", 1.5e9],
  ["4096", 4096],
])("the size %s", (text, bytes) => {
  expect(load({ env: { DORMOUSE_LIMITS_STATE_BYTES: text } }).limits.stateBytes).toBe(bytes);
});

test("the file may have a byte-order mark, comments, dotted names and a last comma", () => {
  const config = load({ file: '\ufeff{\r\n// why\r\n"node.drainTime": "2m", "sandbox": { "cpus": 0.5 },\r\n}' });
  expect(config).toMatchObject({ node: { drainTimeMs: 120_000 }, sandbox: { cpus: 0.5 } });
});

test("DORMOUSE_CONFIG=none reads no file", () => {
  expect(load({ file: { port: 1 }, env: { DORMOUSE_CONFIG: "none" } }).port).toBe(7070);
});

test("keys map to tenants", () => {
  const { apiKeys } = load({ file: { apiKeys: ["acme:k:1", "beta:k2"] }, env: { DORMOUSE_API_KEY: "k0" } });
  expect(Object.fromEntries(apiKeys)).toEqual({ k0: "default", "k:1": "acme", k2: "beta" });
});

test("storage is S3 or a folder", () => {
  expect(load({ file: { storage: S3 } }).storage).toEqual({ kind: "s3", ...S3 });
  expect(load({ flags: { "storage.folder": "/data" } }).storage).toEqual({ kind: "folder", path: "/data" });
});

test("code sandboxes follow sandbox.driver, and lists and objects are read from the file", () => {
  const mounts = { models: { source: "/srv/m", target: "/m" } };
  const sandbox = { driver: "docker", drivers: ["docker", "gvisor"], allowGpus: true };
  const file = { sandbox, mounts, rootFolders: { "tools:1.2": "/srv/t" } };
  expect(load({ file })).toMatchObject({ ...file, codeSandbox: { driver: "docker", diskBytes: 500e6 } });
});

test("the default of minIdle gives way to a smaller maxTotal", () => {
  expect(load({ env: { DORMOUSE_SANDBOX_MAX_TOTAL: "1" } }).sandbox.minIdle).toBe(1);
});

test.each([
  [{ env: { DORMOUSE_PROT: "1" } }, /"DORMOUSE_PROT" \(from the environment\).*did you mean DORMOUSE_PORT\?/],
  [
    { file: '{\n"limits": { "statBytes": 1 } }' },
    /"limits.statBytes" \(from .*json:2\).*did you mean limits.stateBytes/,
  ],
  [{ flags: { port: "70000" } }, /port \(from --port\) cannot be "70000": write a whole number from 0 to 65535/],
  [{ env: { DORMOUSE_NODE_DRAIN_TIME: "30" } }, /node.drainTime \(from DORMOUSE_NODE_DRAIN_TIME\).*as in "30s"/],
  [{ env: { DORMOUSE_LIMITS_STATE_BYTES: "16M" } }, /limits.stateBytes.*as in "16MiB"/],
  [{ env: { DORMOUSE_LIMITS_STATE_BYTES: "1.024" } }, /limits.stateBytes.*as in "16MiB"/],
  [{ env: { DORMOUSE_CONFIG: "absent.json" } }, /cannot read .*absent.json/],
  [{ file: '{ "port": 1,\n"port": 2 }' }, /port is set twice, at .*:1 and .*:2/],
  [{ file: "[1]" }, /must hold one JSON object/],
  [{ file: { sandbox: { minIdle: 21 } } }, /sandbox.minIdle .* and sandbox.maxTotal \(from its default\)/],
  [{ file: { codeSandbox: { minIdle: 21 } } }, /codeSandbox.minIdle .* and codeSandbox.maxTotal/],
  [{ file: { sandbox: { drivers: ["docker", "runc"] } } }, /sandbox.drivers .* some of bubblewrap, docker, gvisor/],
  [{ file: { sandbox: { drivers: [] } } }, /sandbox.drivers .* is empty/],
  [{ file: { mounts: { m: { source: "models", target: "/m" } } } }, /m.source must be an absolute path/],
  [{ file: { mounts: { m: { source: "/m", target: "/m", readOnly: false } } } }, /a target, and nothing else/],
  [{ env: { DORMOUSE_DOCKER_URL: "/run/docker.sock" } }, /docker.url .* write a socket, as in "unix:/],
  [{ file: { storage: { url: S3.url, secretKey: SECRET } } }, /also set storage.bucket, storage.accessKey$/],
  [{ file: { storage: { ...S3, folder: "x" } } }, /keep a folder or S3/],
  [{ env: { DORMOUSE_REDIS_URL: `http://:${SECRET}@host` } }, /redisUrl .* is not valid: write a URL/],
  [{ env: { DORMOUSE_API_KEYS: SECRET } }, /apiKeys .* write tenant:key pairs/],
  [{ env: { DORMOUSE_API_KEYS: `a:${SECRET},b:${SECRET}` } }, /gives b the key of a/],
  [{ file: { apiKeys: { [SECRET]: "acme" } } }, /apiKeys .* write tenant:key pairs/],
  [{ file: `{ "apiKey": ${SECRET} }` }, /json:1:13 is not valid JSON/],
])("%j is refused, with its cause and no secret", (sources, message) => {
  const refusal = { code: "invalid_config", message: expect.stringMatching(message) };
  expect(() => load(sources)).toThrow(expect.objectContaining(refusal));
  expect(() => load(sources)).not.toThrow(SECRET);
});
