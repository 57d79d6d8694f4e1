import { afterAll, beforeAll, describe, expect, inject, test } from "vitest";
import { DRIVERS } from "../../libs/protocol/manifest.ts";
import { journalOf } from "../support/journal.ts";
import { GIT_PASSWORD, GIT_USER, startPackageHosts, toolEnvironment } from "../support/package-hosts.ts";
import { startGate, startWorkspaceFleet } from "../support/workspace-fleet.ts";

const engine = inject("engine");
/** Every name, kind, mode, link and content, as the sandbox's own tools see them. */
const LISTING = `find . -mindepth 1 -printf '%p %y %m %l\\n' | LC_ALL=C sort | od -c | sha256sum; find . -type f -exec sha256sum {} + | LC_ALL=C sort | sha256sum`;

let gate;
let unlisted;
let hosts;
beforeAll(async () => {
  [gate, unlisted, hosts] = await Promise.all([startGate(), startGate(), startPackageHosts("127.0.0.2")]);
});
afterAll(() => {
  for (const server of [gate, unlisted, hosts]) server?.close();
});

describe.each(DRIVERS)("a fleet whose code sandboxes are %s", (driver) => {
  if (driver !== "bubblewrap" && !engine) return test.skip("needs an engine", () => {});
  let world;
  const node = () => world.fleet.services["pool-manager"].at(-1);
  async function replaceNode(signal) {
    const old = node();
    await world.fleet.add("pool-manager");
    old.child.kill(signal);
    await old.child.exited;
  }

  beforeAll(async () => {
    const git = [{ url: `${hosts.https}/git/acme/`, secret: "GIT_TOKEN", username: GIT_USER }];
    const limits = { memory: "512MiB", disk: "40MB", processes: 100 };
    world = await startWorkspaceFleet(
      { codeSandbox: { driver, egress: [gate.host, ...hosts.egress], git, limits, exclude: ["node_modules"] } },
      { DORMOUSE_CODE_SANDBOX_MIN_IDLE: "1", NODE_EXTRA_CA_CERTS: hosts.caFile, DORMOUSE_DOCKER_URL: engine?.url },
    );
    await world.client.setSecret("GIT_TOKEN", GIT_PASSWORD);
  });
  afterAll(() => world?.stop());

  test("files survive ten hibernations with edits in between, and a move to another node", async () => {
    const session = world.session();
    await session.shell(`mkdir -p empty deep/er node_modules/x && ln -s /etc/passwd out && ln -s deep/er in
      printf '#!/bin/sh\\necho ran' > run && chmod 751 run && touch "$(printf 'a\\nb \\377 é')" node_modules/x/y
      head -c 1500000 /dev/urandom > big`);
    for (let round = 1; round <= 10; round++) {
      await session.api.hibernate();
      if (round % 2) await session.shell(`echo ${round} >> log; echo ${round} >> big; mv in/* . 2>/dev/null; true`);
      else await session.turn(async (ctx, n) => ctx.files.write("log", `${await ctx.files.read("log")}${n}\n`), round);
    }
    const before = await session.shell(`rm -r node_modules; ${LISTING}; mkdir node_modules`);
    await replaceNode("SIGTERM");
    expect(await session.shell(LISTING)).toBe(before);
    expect(await session.shell("./run; cat log | xargs")).toBe("ran\n1 2 3 4 5 6 7 8 9 10");
    expect(await (await session.api.files.read("log")).text()).toMatch(/^1\n.*\n10\n$/s);
    await expect(session.api.files.read("out")).rejects.toThrow(/outside the workspace/);
  });

  test("a node killed in mid-command leaves no half-written file, and state and files agree", async () => {
    const session = world.session();
    const path = `/held/${driver}/half`;
    const { task_id } = await session.start(async (ctx, wait) => {
      await ctx.exec("echo first >> log");
      ctx.state.commands = 1;
      await ctx.exec(`echo half >> log; echo draft > draft; ${wait}; echo whole >> log; rm draft`);
      ctx.state.commands = 2;
    }, gate.curl(path));
    await gate.arrival(path);
    await replaceNode("SIGKILL");
    const { response } = await gate.arrival(path, 2);
    expect(await (await session.api.files.read("log")).text()).toBe("first\n");
    await expect(session.api.files.read("draft")).rejects.toMatchObject({ code: "not_found" });
    response.end();
    expect(await world.client.task(task_id, { wait: "100s" })).toMatchObject({ status: "completed" });
    expect(await session.shell("ls; cat log")).toBe("log\nfirst\nhalf\nwhole");
    expect((await session.api.get()).state).toEqual({ commands: 2 });
  });

  test.for([4096, 12_000_000])("a write through a mapping of %i bytes is stored", async (size) => {
    const session = world.session();
    await session.shell(`head -c ${size} /dev/zero > counter; sleep 0.1`);
    const add = `python3 -c 'import mmap; f = open("counter", "r+b"); m = mmap.mmap(f.fileno(), 0); m[0] += 1'`;
    const read = await session.turn(async (ctx, line) => {
      await ctx.exec(line);
      const [first] = await ctx.files.readBytes("counter", { length: 1 });
      await ctx.exec(line);
      ctx.hibernate();
      return first;
    }, add);
    await session.api.hibernate();
    const [stored] = new Uint8Array(await (await session.api.files.read("counter")).arrayBuffer());
    expect([read, stored]).toEqual([1, 2]);
  });

  test("curl, pip, npm and git work through the proxy, and git's secret stays outside", async () => {
    const session = world.session();
    await session.api.files.write("ca.pem", hosts.ca);
    // Through a proxy, npm cannot check a certificate for a bare address.
    const env = { ...toolEnvironment(hosts.https, "/workspace/ca.pem"), npm_config_registry: `${hosts.http}/npm/` };
    const { stdout, stderr } = await session.exec(
      `set -e; curl -sS ${hosts.https}/hello; echo
      python3 -m pip install -q --target libs greeting && PYTHONPATH=libs python3 -c 'import greeting; print(greeting.TEXT)'
      npm install greeting >&2 && node -p 'require("greeting")'
      git clone -q ${hosts.https}/git/acme/app.git && cd app && cat README
      git commit -q --allow-empty -m ${driver} && git push -q
      env > /workspace/env; git config --list >> /workspace/env`,
      { env },
    );
    expect(stdout, stderr).toBe("hello from curl\nhello from pip\nhello from npm\nhello from git\n");
    expect(hosts.commitsOf("acme/app.git")[0]).toBe(driver);
    const spellings = [GIT_PASSWORD, btoa(`${GIT_USER}:${GIT_PASSWORD}`)];
    const journal = await journalOf(world, "worker", session.id);
    expect(journal).toContain(`${hosts.https}/git/acme/app.git/git-receive-pack`);
    for (const spelling of spellings) expect(journal).not.toContain(spelling);
    // Last, as this command puts the secret in the journal itself.
    expect((await session.exec(`grep -r -e ${spellings.join(" -e ")} . /tmp`)).exitCode).toBe(1);
  });

  test("an unlisted port is refused and journaled, also behind a redirect or past the proxy", async () => {
    const session = world.session();
    expect(await session.shell(unlisted.curl("/direct"))).toMatch(/codeSandbox\.egress/);
    const redirect = `curl -sSL '${hosts.http}/redirect?to=http://${unlisted.host}/redirected'`;
    expect(await session.shell(redirect)).toMatch(/codeSandbox\.egress/);
    expect((await session.exec(gate.curl("/unproxied", "--noproxy '*'"))).exitCode).toBe(7);
    expect([...unlisted.at("/direct"), ...unlisted.at("/redirected"), ...gate.at("/unproxied")]).toEqual([]);
    expect(await journalOf(world, "worker", session.id)).toContain(`http://${unlisted.host}/redirected`);
  });

  test("a session sees nothing of another's, nor of its node's", async () => {
    const [first, second] = [world.session(), world.session()];
    await first.shell("echo private > mine; echo private > /tmp/mine");
    await first.api.hibernate();
    expect(await second.shell("ls -A . ; cat /tmp/mine 2>/dev/null; true")).toBe("");
    expect((await second.exec(`ls ${world.folder}`)).exitCode).not.toBe(0);
    const seen = await second.shell("env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null; true");
    expect(seen).not.toMatch(/DORMOUSE_(?!JOB)|nats:/);
    // It gets its own sandbox back.
    expect(await first.shell("cat /tmp/mine")).toBe("private");
  });

  test.for([
    ["memoryBytes", `python3 -c 'a = [b"x" * 50_000_000 for _ in range(40)]'`],
    ["diskBytes", "head -c 60000000 /dev/zero > full"],
    ["diskBytes", "truncate -s 10G sparse"],
    ["processes", `python3 -c 'import subprocess as s; [s.Popen(["sleep", "60"]) for _ in range(400)]'`],
  ])("passing codeSandbox.%s gives an error that names it, and harms nobody", async ([limit, command]) => {
    const [session, neighbour] = [world.session(), world.session()];
    await Promise.all([session.shell("echo kept > file"), neighbour.shell("echo well > /tmp/alive")]);
    expect(await session.failure(`echo spoilt > file; ${command}`)).toMatchObject({
      name: "WorkspaceError",
      code: "limit_exceeded",
      message: expect.stringContaining(`codeSandbox.${limit}`),
    });
    expect(await session.shell("ls; cat file")).toBe("file\nkept");
    expect(await neighbour.shell("cat /tmp/alive")).toBe("well");
  });
});
