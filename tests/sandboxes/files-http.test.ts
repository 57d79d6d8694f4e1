import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { Client } from "../../libs/client/index.ts";
import { PACK_BYTES } from "../../libs/protocol/workspace.ts";
import { writeTar } from "../../libs/transfer/tar-writer.ts";
import { startFileFleet } from "../support/file-fleet.ts";
import { until } from "../support/fleet.ts";
import { minioSkipReason } from "../support/minio.ts";
import { describeFolder, makeOddFolder } from "../support/odd-folder.ts";
import { reaches } from "../support/waiting.ts";

const DISK_BYTES = 8 * 1024 * 1024;
const OTHER_KEY = "another-tenants-key-0123456789";
const COMMAND = join(import.meta.dirname, "../../dist/libs/cli/main.js");

const bytesOf = async (response) => Buffer.from(await (await response).arrayBuffer());
const textAt = async (files, path) => (await files.read(path)).text();
const pathsIn = async (files) => (await files.list("", { recursive: true })).items.map(({ path }) => path);
const links = (targets) => () =>
  writeTar(Object.entries(targets).map(([path, target]) => ({ kind: "link", path, target })));

describe.skipIf(minioSkipReason())("files", () => {
  let world;
  beforeAll(async () => {
    world = await startFileFleet({
      DORMOUSE_CODE_SANDBOX_DISK_BYTES: "8MiB",
      DORMOUSE_LIMITS_WORKSPACE_FILES: "50",
      DORMOUSE_API_KEYS: `other:${OTHER_KEY}`,
    });
  });
  afterAll(() => world?.stop());

  const put = (path, body, headers?) => world.http(path, { method: "PUT", body, headers });

  test("a file comes back whole, in ranges and as headers, without waking its session", async () => {
    const content = randomBytes(2 * PACK_BYTES + 1000);
    const written = await put("plain/files/a/b.html?mode=750&modified_at=2020-01-02T03:04:05Z", content, {
      "content-type": "application/json",
    });
    expect([written.status, await written.json()]).toMatchObject([200, { status: "completed", output: null }]);
    await world.session("plain").hibernate();

    const get = (headers, method = "GET") => world.http("plain/files/a/b.html", { headers, method });
    const head = await get({}, "HEAD");
    expect(Object.fromEntries(head.headers)).toMatchObject({
      "content-length": String(content.length),
      "content-type": "application/octet-stream",
      "x-content-type-options": "nosniff",
      "last-modified": "Thu, 02 Jan 2020 03:04:05 GMT",
      "dormouse-mode": "750",
    });
    const spans = {
      "0-0": [0, 1],
      [`${PACK_BYTES - 1}-${2 * PACK_BYTES}`]: [PACK_BYTES - 1, 2 * PACK_BYTES + 1],
      [`${PACK_BYTES}-`]: [PACK_BYTES],
      "-7": [-7],
      "-99999999": [0],
      "0-1,5-6": [0],
    };
    for (const [range, span] of Object.entries(spans))
      expect((await bytesOf(get({ range: `bytes=${range}` }))).equals(content.subarray(...span)), range).toBe(true);
    expect((await bytesOf(get({ range: "bytes=1-2", "if-range": '"old"' }))).equals(content)).toBe(true);
    expect((await get({ range: `bytes=${content.length}-` })).status).toBe(416);
    expect((await get({ "if-none-match": head.headers.get("etag") })).status).toBe(304);
    expect((await world.session("plain").get()).status).toBe("hibernated");
  });

  test("any name can be written, listed page by page, read and removed", async () => {
    const { files } = world.session("names");
    for (const name of ["%FF%FE/%25FF", "a%20b%3F%23", "line%0Abreak"]) await put(`names/files/${name}`, name);
    await files.write("/workspace/é/100%", "%C3%A9/100%25");
    await files.write("empty", "");
    const found = [];
    for (let cursor; cursor !== null; ) {
      const page = await files.list("", { recursive: true, limit: 2, cursor });
      found.push(...page.items);
      cursor = page.next_cursor;
    }
    const paths = ["a b?#", "empty", "line\nbreak", "é", "é/100%", "\ufffd\ufffd", "\ufffd\ufffd/%FF"];
    expect(found.map(({ path }) => path)).toEqual(paths);
    for (const entry of found.filter(({ kind }) => kind === "file"))
      expect(await textAt(files, entry)).toBe(entry.size ? entry.encoded_path : "");
    await files.remove(found[5]);
    await files.remove("never there");
    expect(await pathsIn(files)).toEqual(paths.slice(0, 5));
  });

  test("links are followed inside the workspace and nowhere else", async () => {
    const { files } = world.session("links");
    await files.write("real/file", "here");
    await files.writeTar("", links({ inside: "/workspace/real", host: "/etc", up: "real/../.." }));
    expect(await textAt(files, "inside/file")).toBe("here");
    await files.write("inside/new", "new");
    expect(await textAt(files, "real/new")).toBe("new");
    for (const attempt of [() => files.read("host/passwd"), () => files.list("up"), () => files.write("host/x", "x")])
      await expect(attempt()).rejects.toMatchObject({
        status: 400,
        message: expect.stringMatching(/outside the workspace/),
      });
  });

  test.each([
    ["PUT", "bad/files/file/x", 400, /through a file/],
    ["PUT", "bad/files/folder", 400, /is a folder/],
    ["PUT", "bad/files/folder/", 400, /slash/],
    ["PUT", "bad/files/..%2Fx", 400, /has \.\./],
    ["PUT", "bad/files/a%00", 400, /NUL/],
    ["PUT", "bad/files/50%", 400, /percent/],
    ["PUT", "bad/files/.dormouse-artifacts/x", 400, /commands' output/],
    ["PUT", "bad/files/x?mode=4755", 400, /octal/],
    ["PUT", "bad/files/x?as=tar", 400, /tar/],
    ["DELETE", "bad/files", 400, /workspace itself/],
    ["DELETE", "absent/files/x", 404, /no session/],
    ["GET", "absent/files", 404, /no session/],
    ["GET", "bad/files/x", 404, /not in the workspace/],
    ["GET", "bad/files/folder?as=file", 400, /is a folder/],
  ])("%s %s is refused", async (method, path, status, detail) => {
    for (const name of ["file", "folder/inner"]) await put(`bad/files/${name}`, "x", { "idempotency-key": name });
    const response = await world.http(path, { method, body: method === "PUT" ? "body" : undefined });
    expect(await response.json()).toMatchObject({ status, detail: expect.stringMatching(detail) });
    expect(await pathsIn(world.session("bad").files)).toEqual(["file", "folder", "folder/inner"]);
  });

  test("each limit is named, and a declared size is refused before any of it is sent", async () => {
    const { files } = world.session("limits");
    const headers = { authorization: `Bearer ${world.fleet.apiKey}`, "content-length": DISK_BYTES + 1 };
    const sent = request(`${world.fleet.url}/v1/agents/keeper/sessions/limits/files/x`, { method: "PUT", headers });
    sent.flushHeaders();
    expect((await once(sent, "response"))[0].statusCode).toBe(413);
    sent.destroy();

    const overDisk = {
      code: "limit_exceeded",
      message: expect.stringContaining(`codeSandbox.diskBytes (${DISK_BYTES})`),
    };
    async function* endless() {
      for (;;) yield Buffer.alloc(65536);
    }
    await expect(files.write("x", endless)).rejects.toMatchObject(overDisk);
    await files.write("full", Buffer.alloc(DISK_BYTES));
    await expect(files.write("x", "1")).rejects.toMatchObject(overDisk);
    const many = Object.fromEntries(Array.from({ length: 51 }, (_, index) => [`l${index}`, "full"]));
    await expect(files.writeTar("", links(many))).rejects.toThrow("limits.workspaceFiles (50)");
    expect(await pathsIn(files)).toEqual(["full"]);
  });

  test("an upload queues behind a turn, and its key makes it happen once", async () => {
    const session = world.session("queue");
    await put("queue/files/x", "first", { "idempotency-key": "k" });
    const turn = await session.send({ wait: "go", read: "x" });
    await reaches(world, turn, "waiting");
    const queued = await put("queue/files/x?wait=10ms", "second");
    expect(queued.status).toBe(202);
    await session.signal("go");
    expect((await world.client.task(turn.task_id, { wait: "1m" })).output).toBe("first");
    expect((await world.request("GET", `${queued.headers.get("location")}?wait=1m`)).body.status).toBe("completed");

    expect((await put("queue/files/x", "first", { "idempotency-key": "k" })).status).toBe(200);
    expect((await put("queue/files/x", "third", { "idempotency-key": "k" })).status).toBe(422);
    expect(await session.run({ read: "x" })).toBe("second");
  });

  test("aborted uploads change nothing, and give back their room", async () => {
    const { files } = world.session("aborted");
    await files.write("x", "whole");
    const stop = new AbortController();
    async function* stalling() {
      yield Buffer.alloc(PACK_BYTES, 1);
      await once(stop.signal, "abort");
    }
    const uploads = Array.from({ length: 33 }, () =>
      world.http("aborted/files/x", { method: "PUT", body: stalling(), signal: stop.signal }),
    );
    expect(await (await Promise.race(uploads)).json()).toMatchObject({
      status: 503,
      detail: expect.stringMatching(/as many files/),
    });
    stop.abort();
    await Promise.allSettled(uploads);
    await until(async () => (await put("aborted/files/y", ReadableStream.from([Buffer.from("y")]))).ok);
    expect(await textAt(files, "x")).toBe("whole");
  });

  test("a tenant has its own files under the same names", async () => {
    const other = new Client({ url: world.fleet.url, apiKey: OTHER_KEY });
    await other.deploy({ code: 'module.exports = { default: { name: "keeper", onTask() {} } };' });
    const [ours, theirs] = [world.session("shared").files, other.agent("keeper").session("shared").files];
    await ours.write("x", "ours");
    await expect(theirs.read("x")).rejects.toMatchObject({ code: "not_found" });
    await theirs.write("x", "theirs");
    expect([await textAt(ours, "x"), await textAt(theirs, "x")]).toEqual(["ours", "theirs"]);
  });

  describe("dormouse cp", () => {
    const cp = (args, input = "") =>
      new Promise((resolve) => {
        const env = { ...process.env, DORMOUSE_URL: world.fleet.url, DORMOUSE_API_KEY: world.fleet.apiKey };
        const done = (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, stderr });
        execFile(
          process.execPath,
          [COMMAND, "cp", "keeper", "cp", ...args],
          { env, cwd: world.folder },
          done,
        ).stdin.end(input);
      });
    const local = (path) => join(world.folder, path);
    const QUIET = { code: 0, stdout: "", stderr: "" };

    test("a folder goes in and comes out the same", async () => {
      makeOddFolder(local("odd"));
      expect(await cp(["odd", ":"])).toEqual(QUIET);
      expect(await cp([":odd", "copy"])).toEqual(QUIET);
      expect(describeFolder(local("copy"))).toEqual(describeFolder(local("odd")));
    });

    test("files and standard streams", async () => {
      expect(await cp(["-", ":in/piped"], "piped\x1b")).toEqual(QUIET);
      expect(await cp([":in/piped", "."])).toEqual(QUIET);
      expect(await cp(["piped", ":again"])).toEqual(QUIET);
      expect(await cp([":again", "-"])).toEqual({ ...QUIET, stdout: "piped\x1b" });
    });

    test("a link from an earlier copy leads no later one outside", async () => {
      mkdirSync(local("outside"));
      mkdirSync(local("out"));
      writeFileSync(local("precious"), "kept");
      symlinkSync(local("outside"), local("out/folder"));
      symlinkSync(local("precious"), local("out/file"));
      const { files } = world.session("cp");
      for (const path of ["trap/file", "trap/folder/x"]) await files.write(path, "model's");
      for (const args of [
        [":trap/.", "out"],
        [":trap/folder", "out"],
        [":trap/folder", "out/folder"],
      ])
        expect(await cp(args)).toMatchObject({ code: 1, stderr: expect.stringContaining("is a link") });
      expect([readdirSync(local("outside")), readFileSync(local("precious"), "utf8")]).toEqual([[], "kept"]);
    });

    test.each([
      [["a", "b"], 'must start with ":"'],
      [["missing", ":"], 'cannot use "missing": there is no such file'],
      [[":\x1b[2J", "."], '"\\u001b[2J" is not in the workspace'],
    ])("%j fails", async (args, message) => {
      await world.session("cp").files.write("made", "");
      expect(await cp(args)).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
    });
  });
});
