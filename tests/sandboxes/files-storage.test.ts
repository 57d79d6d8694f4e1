import { randomBytes } from "node:crypto";
import { Redis } from "ioredis";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { PACK_BYTES } from "../../libs/protocol/workspace.ts";
import { writeTar } from "../../libs/transfer/tar-writer.ts";
import { startFileFleet } from "../support/file-fleet.ts";
import { until } from "../support/fleet.ts";
import { minioSkipReason } from "../support/minio.ts";
import { crash } from "../support/waiting.ts";

const textAt = async ({ files }, path) => (await files.read(path)).text();

describe.skipIf(minioSkipReason())("files in object storage", () => {
  let world;
  let redis;
  beforeAll(async () => {
    world = await startFileFleet({ DORMOUSE_PARTITIONS: "1" });
    redis = new Redis(world.fleet.redis.url);
  });
  afterAll(async () => {
    redis?.disconnect();
    await world?.stop();
  });

  const ERASURES = "dm1:{0}:erasures";
  const erasuresOf = async (id) =>
    (await redis.zrange(ERASURES, 0, -1)).filter((item) => item.startsWith(`${world.addressOf(id)} `));
  /** As if two hours had passed. */
  async function finishErasures(...ids) {
    const pending = async () => (await Promise.all(ids.map(erasuresOf))).flat();
    for (const item of await pending()) await redis.zadd(ERASURES, "XX", 0, item);
    await until(async () => (await pending()).length === 0);
  }
  const restartStore = () => crash(world.fleet.services["state-store"][0]);

  /** An upload that sends its second pack once `resume` is called. */
  async function pausedUpload(id) {
    const before = (await world.keysOf(id)).length;
    const content = randomBytes(2 * PACK_BYTES);
    let resume;
    const resumed = new Promise((resolve) => {
      resume = resolve;
    });
    async function* body() {
      yield content.subarray(0, PACK_BYTES);
      await resumed;
      yield content.subarray(PACK_BYTES);
    }
    const done = world.session(id).files.write("slow", body());
    await until(async () => (await world.keysOf(id)).length > before);
    return { content, finish: () => Promise.all([resume(), done]) };
  }

  test("a delete erases a session's packs, late ones too, and none of the next with its id", async () => {
    const session = world.session("reborn");
    await session.files.write("x", "the same bytes");
    // The one that was queued in case the session never came to exist.
    await finishErasures("reborn");
    const [first] = await world.keysOf("reborn");
    expect(first).toMatch(/^v1\/default\/sessions\/keeper\/[\w-]{22}\/0\/packs\/[\w-]{22}$/);
    const late = await pausedUpload("reborn");
    await session.delete();
    await session.files.write("y", "the same bytes");
    const old = async () => (await world.keysOf("reborn")).filter((key) => key.includes("/0/packs/"));
    await until(async () => (await old()).length === 0);

    await expect(late.finish()).rejects.toMatchObject({ status: 410 });
    expect(await old()).not.toEqual([]);
    await finishErasures("reborn");
    expect(await old()).toEqual([]);
    expect((await session.files.list()).items.map(({ path }) => path)).toEqual(["y"]);
    expect(await textAt(session, "y")).toBe("the same bytes");
  });

  test("the packs of a session that never came to exist are erased, and its id still works", async () => {
    const session = world.session("never");
    const upload = await pausedUpload("never");
    await finishErasures("never");
    expect(await world.keysOf("never")).toEqual([]);
    // Its first pack is gone, so it must not go in.
    await expect(upload.finish()).rejects.toMatchObject({ status: 410 });
    await session.files.write("x", "at last");
    expect(await textAt(session, "x")).toBe("at last");
  });

  test("with S3 down transfers are refused, and an erasure outlasts that and a kill", async () => {
    await world.session("doomed").files.write("x", "x");
    await world.session("outage").files.write("x", "kept");
    world.relay.setDown(true);
    onTestFinished(() => world.relay.setDown(false));
    await world.session("doomed").delete();
    const attempts = [world.http("outage/files/x"), world.http("outage/files/x", { method: "PUT", body: "lost" })];
    expect((await world.session("outage").files.list()).items).toHaveLength(1);
    for (const response of await Promise.all(attempts))
      expect(await response.json()).toMatchObject({ status: 503, detail: expect.stringContaining("S3 failed") });
    expect(await world.keysOf("doomed")).not.toEqual([]);

    world.fleet.services["state-store"][0].child.kill("SIGKILL");
    world.relay.setDown(false);
    await restartStore();
    await until(async () => (await world.keysOf("doomed")).length === 0);
    expect(await textAt(world.session("outage"), "x")).toBe("kept");
  });

  test("an upload outlasts a killed state-store, and a download that and a killed gateway", async () => {
    const { files } = world.session("killed");
    const upload = await pausedUpload("killed");
    await Promise.all([restartStore(), upload.finish()]);
    expect(Buffer.from(await (await files.read("slow")).arrayBuffer()).equals(upload.content)).toBe(true);

    // Far more than the connection's buffers hold.
    const content = randomBytes(24 * 1024 * 1024);
    await files.write("large", content);
    const parts = [];
    for await (const data of (await files.read("large")).body) {
      if (parts.push(data) === 1) await crash(world.fleet.services["state-store"][0], world.fleet.services.gateway[0]);
    }
    expect(Buffer.concat(parts).equals(content)).toBe(true);
  });

  test("granted files are the recipient's own, and nothing else comes with them", async () => {
    const [sender, recipient] = [world.session("sender"), world.session("recipient", "reader")];
    const file = (path, text) => ({
      kind: "file",
      path,
      mode: 0o600,
      mtime: 0,
      size: text.length,
      content: [Buffer.from(text)],
    });
    // In one request, so that they share a pack.
    await sender.files.writeTar(
      "",
      writeTar([file("out/a", "granted"), file("secret", "PRIVATE"), file("out/b", "too")]),
    );
    const grant = { session: "recipient", files: ["out"] };
    expect(await sender.run({ grant, read: "out/a" })).toBe("granted");
    const keys = await world.keysOf("recipient", "reader");
    expect(await sender.run({ grant, read: "out/b" })).toBe("too");
    expect(await world.keysOf("recipient", "reader")).toEqual(keys);
    expect(Buffer.concat(await Promise.all(keys.map(world.objectAt))).includes("PRIVATE")).toBe(false);

    await sender.delete();
    await until(async () => (await world.keysOf("sender")).length === 0);
    expect(await textAt(recipient, "out/a")).toBe("granted");
  });

  test("a grant whose bytes are gone is a refusal that the caller hears of", async () => {
    const sender = world.session("robbed");
    await sender.files.write("x", "soon gone");
    await world.removeObjects(await world.keysOf("robbed"));
    expect(await sender.run({ grant: { files: ["x"] }, read: "x" })).toContain("missing from storage");
  });
});
