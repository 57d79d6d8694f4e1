import { mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { DataFolder } from "../local/data-folder.ts";
import { FleetSettings } from "../local/fleet-settings.ts";
import { loadConfig } from "./config.ts";

const SECRET = "hunter2";
const LOCAL = { protocol: "openai", baseUrl: "http://127.0.0.1:8000/v1" };

function newDir() {
  const dir = mkdtempSync(join(tmpdir(), "dormouse-config-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  return dir;
}

function load(env = {}, file = "{}") {
  const cwd = newDir();
  writeFileSync(join(cwd, "dormouse.config.json"), file);
  return loadConfig({ cwd, env });
}

const withProvider = (fields) => ({ DORMOUSE_MODELS_PROVIDERS: JSON.stringify({ local: { ...LOCAL, ...fields } }) });

test("by default there is no provider, and only a task has a budget", () => {
  expect(load({ OPENAI_API_KEY: "", OPENAI_BASE_URL: "unset" })).toMatchObject({
    models: { providers: [], problems: [] },
    budgets: { taskTokens: 10_000_000, sessionTokens: 0, tenantTokensPerDay: 0 },
  });
});

test("the SDKs' variables alone make providers", () => {
  const { providers } = load({ OPENAI_API_KEY: "a", OPENAI_BASE_URL: LOCAL.baseUrl, ANTHROPIC_API_KEY: "b\n" }).models;
  expect(providers).toEqual([
    { name: "openai", ...LOCAL, keys: ["a"] },
    { name: "anthropic", protocol: "anthropic", baseUrl: "https://api.anthropic.com", keys: ["b"] },
  ]);
});

test("the file holds providers and aliases as objects, and keys by variable", () => {
  const file = `{ "models": {
    "providers": { // ours
      "openai": { "protocol": "openai", "baseUrl": "${LOCAL.baseUrl}", "keys": ["k}", { "env": "MINE" },], "tokensPerMinute": 9 } },
    "aliases": { "gpt-4.1": "openai/a", "many": ["openai/b", "openai/c/d"] }, "retries": 1 }, "port": 1 }`;
  const { models, port } = load({ MINE: "k2", OPENAI_API_KEY: "unused" }, file);
  expect(models.providers).toEqual([{ name: "openai", ...LOCAL, keys: ["k}", "k2"], tokensPerMinute: 9 }]);
  expect(Object.fromEntries(models.aliases)).toEqual({ "gpt-4.1": ["openai/a"], many: ["openai/b", "openai/c/d"] });
  expect([models.retries, port, models.problems]).toEqual([1, 1, []]);
});

test.each([
  [withProvider({ keys: SECRET }), /local.keys must be a list/],
  [withProvider({ keys: [`${SECRET} x`] }), /local.keys must be a list/],
  [withProvider({ [SECRET]: 1 }), /local may have only protocol, baseUrl/],
  [withProvider({ protocol: SECRET }), /local.protocol must be "openai" or "anthropic"/],
  [withProvider({ baseUrl: `http://a:${SECRET}@host` }), /local.baseUrl must be/],
  [withProvider({ requestsPerMinute: 0 }), /local.requestsPerMinute must be/],
  [{ DORMOUSE_MODELS_PROVIDERS: `{ ${SECRET}` }, /models.providers .* not a JSON object/],
  [{ DORMOUSE_MODELS_ALIASES: '{ "fast": [] }' }, /"fast" must be "provider\/model"/],
  [{ DORMOUSE_SECRETS_KEY: SECRET }, /secretsKey .* at least 32 characters/],
])("%j is refused, with its cause and no secret", (env, message) => {
  expect(() => load(env)).toThrow(message);
  expect(() => load(env)).not.toThrow(SECRET);
});

test.each([
  [withProvider({ keys: [{ env: "ABSENT" }] }), "ABSENT, a key of the model provider local, is not set"],
  [{ DORMOUSE_MODELS_ALIASES: '{ "fast": "groq/x" }' }, "the alias fast in models.aliases has groq/x"],
  [{ OPENAI_API_KEY: "k", OPENAI_BASE_URL: "unset" }, "OPENAI_BASE_URL is not valid"],
])("%j is left for the pool-manager to refuse", (env, problem) => {
  expect(load(env).models.problems).toEqual([expect.stringContaining(problem)]);
});

test("in a local fleet the pool-manager alone has model keys, and the state-store alone a lasting secrets key", () => {
  const dir = newDir();
  const folder = new DataFolder(dir);
  const env = { ...withProvider({ keys: ["key-1", { env: "MINE" }] }), MINE: "key-2", ANTHROPIC_API_KEY: "key-3" };
  const given = (service) => new FleetSettings({ ...env, DORMOUSE_CONFIG: "none" }, folder).environmentFor(service, {});
  const { models, secretsKey } = load(given("pool-manager"));
  expect([models.providers.flatMap(({ keys }) => keys), secretsKey]).toEqual([["key-1", "key-2", "key-3"], undefined]);
  for (const service of ["gateway", "scheduler", "state-store", "monitor"])
    expect(JSON.stringify(given(service))).not.toMatch(/key-\d"/);
  expect(load(given("state-store")).secretsKey).toHaveLength(43);
  expect(given("state-store").DORMOUSE_SECRETS_KEY).toBe(given("state-store").DORMOUSE_SECRETS_KEY);
  expect(statSync(join(dir, "secrets/key")).mode & 0o777).toBe(0o600);
});
