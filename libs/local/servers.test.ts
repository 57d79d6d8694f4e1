import { mkdtempSync, readFileSync, rmSync, statSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { startNats, startRedis } from "./servers.ts";
import { launchServer } from "./servers-launch.ts";

function awkwardDir() {
  const dir = mkdtempSync(join(tmpdir(), `dormouse "it's" $HOME \\ é-`));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  return dir;
}

function stoppedAfterTest(server) {
  onTestFinished(() => server.child.stop());
  return server;
}

function connectNats(url) {
  const { host, username, password } = new URL(url);
  return connect({ servers: host, user: username, pass: password, reconnect: false });
}

function expectPrivatePassword(server, settings) {
  expect(statSync(settings).mode & 0o777).toBe(0o600);
  expect(readFileSync(`/proc/${server.child.pid}/cmdline`, "utf8")).not.toContain(new URL(server.url).password);
}

test("Redis needs its password and keeps a write across SIGKILL", async () => {
  const dir = awkwardDir();
  const server = stoppedAfterTest(await startRedis({ dir }));
  const ask = async (url, ...command) => {
    const redis = new Redis(url, { enableReadyCheck: false, maxRetriesPerRequest: 0 }).on("error", () => {});
    return redis.call(...command).finally(() => redis.disconnect());
  };
  expectPrivatePassword(server, join(dir, "redis.conf"));
  await expect(ask(`redis://${new URL(server.url).host}`, "GET", "key")).rejects.toThrow(/NOAUTH/);
  expect(await ask(server.url, "INFO", "memory")).toContain("maxmemory_policy:noeviction");
  expect(JSON.stringify(await ask(server.url, "CONFIG", "GET", "appendfsync"))).toContain("always");

  await ask(server.url, "SET", "key", "kept");
  server.child.kill("SIGKILL");
  await server.restart();
  expect(await ask(server.url, "GET", "key")).toBe("kept");
});

test("NATS needs its password, partitions submitted tasks and keeps them across SIGKILL", async () => {
  const dir = awkwardDir();
  const server = stoppedAfterTest(await startNats({ dir, partitions: 16 }));
  expectPrivatePassword(server, join(dir, "nats.conf"));
  await expect(connectNats(`nats://${new URL(server.url).host}`)).rejects.toThrow(/authorization/i);

  const before = await connectNats(server.url);
  await (await jetstreamManager(before)).streams.add({ name: "TASKS", subjects: ["dormouse.tasks.>"] });
  await jetstream(before).publish("dormouse.submit.foo.b.ar", "task");
  await before.close();
  server.child.kill("SIGKILL");
  await server.restart();

  const after = await connectNats(server.url);
  onTestFinished(() => after.close());
  const stored = await (await jetstreamManager(after)).streams.getMessage("TASKS", { seq: 1 });
  const fnv1aOfFoobar = 0xbf9cf968;
  expect(stored.subject).toBe(`dormouse.tasks.${fnv1aOfFoobar % 16}.foo.b.ar`);
});

const nodeServer = (code, configure) => ({
  name: "example",
  program: { path: process.execPath, env: {} },
  readyLine: /^listening$/,
  configure: async (port) => {
    await configure?.(port);
    return ["-e", code, String(port)];
  },
});

test("a server whose port was taken moves to another", async () => {
  const offered = [];
  const rival = createServer();
  onTestFinished(() => new Promise((resolve) => rival.close(resolve)));
  const listen = `net.createServer().listen(process.argv[1], "127.0.0.1", () => console.log("listening"))`;
  const launch = nodeServer(listen, async (port) => {
    if (offered.push(port) === 1) await new Promise((resolve) => rival.listen(port, "127.0.0.1", resolve));
  });
  const { port } = stoppedAfterTest(await launchServer(launch));
  expect(port).not.toBe(offered[0]);
});

test("a server that cannot start is reported with its output", async () => {
  await expect(launchServer(nodeServer(`console.error("disk is full")`))).rejects.toThrow(
    "example did not become ready:\ndisk is full",
  );
});
