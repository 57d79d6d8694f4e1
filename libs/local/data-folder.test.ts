import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { DataFolder } from "./data-folder.ts";
import { FleetSettings } from "./fleet-settings.ts";

function newFolder() {
  const dir = mkdtempSync(join(tmpdir(), "dormouse-data-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  return new DataFolder(join(dir, "data"));
}

test("one fleet at a time has a folder, and its private key outlasts it", () => {
  const folder = newFolder();
  const unlock = folder.lock();
  const key = folder.ensureApiKey();
  expect(() => folder.lock()).toThrow(/another fleet is running/);
  unlock();
  onTestFinished(folder.lock());
  expect(folder.ensureApiKey()).toBe(key);
  expect(statSync(folder.pathOf("api-key")).mode & 0o777).toBe(0o600);
});

test("a URL counts only while the lock is held", () => {
  const folder = newFolder();
  const unlock = folder.lock();
  const running = { url: "http://127.0.0.1:1", apiKey: folder.ensureApiKey() };
  folder.announce(running.url);
  expect(folder.runningFleet()).toEqual(running);
  unlock();
  folder.announce(running.url);
  expect(folder.runningFleet()).toBeUndefined();
});

test("each secret goes only to the services that need it", () => {
  const folder = newFolder();
  onTestFinished(folder.lock());
  const env = {
    DORMOUSE_API_KEY: "secret-key",
    DORMOUSE_REDIS_URL: "redis://:secret-inherited@127.0.0.1",
    DORMOUSE_STORAGE_URL: "http://127.0.0.1:1",
    DORMOUSE_STORAGE_BUCKET: "bucket",
    DORMOUSE_STORAGE_ACCESS_KEY: "id",
    DORMOUSE_STORAGE_SECRET_KEY: "secret-s3",
  };
  const settings = new FleetSettings(env, folder);
  const secretsOf = (service) => {
    const given = settings.environmentFor(service, { redisUrl: "redis://:secret-redis@127.0.0.1" });
    return [...new Set(JSON.stringify(given).match(/secret-\w+/g))].sort();
  };
  expect(secretsOf("gateway")).toEqual(["secret-key"]);
  expect(secretsOf("scheduler")).toEqual(["secret-redis"]);
  expect(secretsOf("state-store")).toEqual(["secret-redis", "secret-s3"]);
  expect(secretsOf("pool-manager")).toEqual([]);
  expect(secretsOf("monitor")).toEqual([]);
});
