import { randomUUID } from "node:crypto";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { openDriver } from "../../../libs/sandbox/drivers.ts";
import { ANSWERING_SCRIPT } from "../../support/conformance/guest.ts";
import { LIMITS, PATIENCE, useSandboxes } from "../../support/conformance/harness.ts";
import { onEngine } from "../../support/conformance/subjects.ts";
import { startEngineProxy, startRegistry } from "../../support/docker-stand-ins.ts";

const engine = inject("engine");
const subject = engine && (await onEngine("docker", engine));
const SPEC = { kind: "code", script: ANSWERING_SCRIPT, limits: LIMITS };

const open = (settings, name = "docker") =>
  openDriver(name, { docker: { ...subject.settings.docker, ...settings } }, { warn() {} });

async function containerOf(options) {
  const container = await subject.docker.createContainer({ Image: engine.image, Cmd: ["true"], ...options });
  onTestFinished(() => container.remove({ v: true }));
  return container;
}

/** The default image, with some lines of a Dockerfile more. */
async function imageWith(changes) {
  const repo = `changed-${randomUUID()}`;
  await (await containerOf()).commit({ repo, changes: changes.join("\n") });
  return repo;
}

describe.runIf(engine)("the Docker driver", () => {
  const harness = useSandboxes(subject, "code");
  const docker = subject?.docker;

  test("takes no user, command, check or volume from an image, and keeps no log", async () => {
    const image = await imageWith(["USER root", 'ENTRYPOINT ["false"]', "HEALTHCHECK CMD false", "VOLUME /data /tmp/"]);
    const sandbox = await harness.start({ image });
    expect(await sandbox.sh("whoami; touch /tmp/file /data/file")).toMatch(
      /^nobody\n.*\/data\/file.*Read-only file system$/,
    );
    const { Mounts, LogPath, State } = await docker.getContainer(sandbox.id).inspect();
    expect([Mounts, LogPath, State.Health]).toEqual([[], "", undefined]);
  });

  test("says what an image lacks", async () => {
    const sandbox = await harness.start({ image: await imageWith(["ENV PATH=/usr/bin"]) });
    expect(await sandbox.exited).toMatchObject({ cause: "crash", stderr: expect.stringContaining("node: not found") });
    await expect(harness.start({ image: await imageWith(["ENV PATH=/none"]) })).rejects.toThrow(
      /"sh": executable file not found/,
    );
  });

  test("refuses GPUs that the engine does not have", async () => {
    await expect(harness.start({ gpus: 1000 })).rejects.toThrow(/Could not start a docker sandbox.*(device|gpu)/i);
  });

  test("refuses to be gVisor on an engine without it", async () => {
    await expect(open({ gvisorRuntime: "missing" }, "gvisor")).rejects.toThrow(/has no runtime missing, only .*runsc/);
  });

  test("says that an engine cannot be reached", async () => {
    await expect(open({ url: `${engine.url}.missing` })).rejects.toThrow(/Could not reach the Docker engine: .*ENOENT/);
  });

  test("refuses an engine that would drop a limit", async () => {
    const info = JSON.stringify({ ...(await docker.info()), MemoryLimit: false });
    const { url } = await startEngineProxy(engine.url, (_, response) => response.end(info));
    await expect(open({ url })).rejects.toThrow("cannot limit memory");
  });

  test("leaves other people's containers alone", async () => {
    const others = [
      await containerOf({ name: `dormouse-${randomUUID()}` }),
      await containerOf({ Labels: { "dormouse.node": "from-an-image" } }),
    ];
    await harness.driver.prepare();
    for (const container of others) expect((await container.inspect()).State.Status).toBe("created");
  });

  test("pulls an image once, however many ask, and names one that cannot be had", async () => {
    const registry = await startRegistry(engine.url);
    let pulls = 0;
    const { url } = await startEngineProxy(
      engine.url,
      (request) => (pulls += request.url.startsWith("/images/create")),
    );
    const driver = await open({ url });
    await Promise.all(Array.from({ length: 10 }, () => driver.ensureImage(`${registry}/tools`)));
    await driver.ensureImage(`${registry}/tools`);
    expect(pulls).toBe(1);
    expect((await docker.getImage(`${registry}/tools`).inspect()).RepoTags).toEqual([`${registry}/tools:latest`]);
    await expect(driver.ensureImage(`${registry}/missing`)).rejects.toThrow(
      `Could not get the image ${registry}/missing`,
    );
    await expect(driver.ensureImage("../containers")).rejects.toThrow("is not the name of an image");
  });

  test("says how to build the default image if it cannot", async () => {
    const { url } = await startEngineProxy(engine.url, (request, response) => {
      if (request.url.startsWith("/images")) response.writeHead(404).end("{}");
      if (request.url.startsWith("/build")) response.end('{"stream":"Step 1"}\n{"error":"no base"}\n');
    });
    await expect(open({ url })).rejects.toThrow(
      /no base\nBuild it with: docker build -t dormouse-sandbox \/.*deploy\/sandbox$/,
    );
  });

  test.each(["create", "attach", "start"])(
    "aborts a start that is stuck at its %s, and leaves nothing",
    async (step) => {
      const abort = new AbortController();
      let name;
      let release;
      const { url } = await startEngineProxy(engine.url, async (request) => {
        name ??= /dormouse-code-[\w-]+/.exec(request.url)?.[0];
        if (!name || !request.url.includes(`/${step}`)) return;
        abort.abort(new Error("too slow"));
        await new Promise((resolve) => (release = resolve));
      });
      await expect((await open({ url })).start(SPEC, abort.signal)).rejects.toThrow("too slow");
      release();
      const events = await docker.getEvents({ since: 1, filters: { container: [name], event: ["destroy"] } });
      for await (const _ of events) break;
      expect(await subject.heldFor(name)).toEqual([]);
    },
  );

  test("ends its sandboxes when it loses the engine, and starts others afterwards", async () => {
    const { url, cut } = await startEngineProxy(engine.url);
    const driver = await open({ url });
    const lost = await driver.start(SPEC);
    cut();
    expect(await lost.exited).toMatchObject({ cause: "crash", detail: "was lost with its Docker engine" });
    await expect.poll(() => subject.heldFor(lost.id), PATIENCE).toEqual([]);
    const next = await driver.start(SPEC);
    await harness.driver.prepare();
    expect(await subject.heldFor(next.id)).toMatchObject([{ State: "running" }]);
    next.destroy();
    expect(await next.exited).toMatchObject({ cause: "destroyed" });
  });
});
