import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { until } from "../support/fleet.ts";
import { journalOf } from "../support/journal.ts";
import { dataOfType, eventsUntil } from "../support/turns.ts";
import { startGate, startWorkspaceFleet } from "../support/workspace-fleet.ts";

let world;
let gate;
beforeAll(async () => {
  gate = await startGate();
  world = await startWorkspaceFleet(
    { egress: [gate.host], codeSandbox: { egress: [gate.host] }, calls: ["worker"], secrets: { TOKEN: "steps" } },
    { DORMOUSE_LIMITS_ARTIFACT_BYTES: "4MiB", DORMOUSE_CODE_SANDBOX_MIN_IDLE: "1" },
  );
  await world.client.setSecret("TOKEN", "a-secret-for-steps");
});
afterAll(async () => {
  gate?.close();
  await world?.stop();
});

const resultOf = ({ task_id }) => world.client.task(task_id, { wait: "100s" });
const textOf = async (session, path) => (await session.api.files.read(path)).text();
const namesIn = async (session) => (await session.api.files.list()).items.map(({ path }) => path);

async function replaceNode(signal) {
  const old = world.fleet.services["pool-manager"].at(-1);
  await world.fleet.add("pool-manager");
  old.child.kill(signal);
  await old.child.exited;
}

describe("ctx.exec", () => {
  test("gives the exit code and both streams, and takes stdin, variables and a folder", async () => {
    const options = { stdin: "héllo 世界", env: { WORD: "a b'$(c)" }, cwd: "/tmp" };
    expect(await world.session().exec('cat; echo "$WORD" $PWD >&2; exit 3', options)).toEqual({
      exitCode: 3,
      stdout: "héllo 世界",
      stderr: "a b'$(c) /tmp\n",
    });
  });

  test("streams output before the command ends", async () => {
    const session = world.session();
    const task = await session.start(
      (ctx, wait) => ctx.exec(`echo early; ${wait}; echo late`, { onOutput: (text) => ctx.emit("said", text) }),
      gate.curl("/held/stream"),
    );
    expect(dataOfType(await eventsUntil(session.api, "said"), "said")).toEqual(["early\n"]);
    (await gate.arrival("/held/stream")).response.end();
    expect((await resultOf(task)).output.stdout).toBe("early\nlate\n");
  });

  test("keeps long output as an artifact, which is in no sandbox, and stops endless output", async () => {
    const session = world.session();
    const { stdout, artifacts } = await session.exec("seq 300000", { maxOutput: 8 });
    expect(stdout).toBe("1\n2\n3\n4\n");
    expect(await textOf(session, artifacts.stdout)).toBe(
      Array.from({ length: 300000 }, (_, n) => `${n + 1}\n`).join(""),
    );
    expect(await session.shell("ls -A")).toBe("");
    expect((await session.failure("yes")).message).toContain("limits.artifactBytes");
  });

  test("a time-out kills the whole tree, undoes the files and keeps the output", async () => {
    const session = world.session();
    const command = "echo half > file; echo begun; (setsid env -i sleep 600 &); sleep 600";
    expect(await session.failure(command, { timeout: "3s" })).toMatchObject({
      code: "timed_out",
      message: expect.stringMatching(/its timeout.*undone/),
      output: { stdout: "begun\n" },
    });
    expect(await session.shell("ls; grep -l '^sleep$' /proc/[0-9]*/comm; true")).toBe("");
  });

  test("a stuck command blocks no later one, and ends with its turn", async () => {
    const session = world.session();
    const output = await session.turn(async (ctx) => {
      void ctx.exec("exec > half; echo half; touch /tmp/begun; sleep 600");
      return (await ctx.exec("until [ -e /tmp/begun ]; do sleep 0.01; done; echo later | tee later")).stdout;
    });
    expect(output).toBe("later\n");
    expect(await session.shell("ls; grep -l '^sleep$' /proc/[0-9]*/comm; true")).toBe("later");
  });

  test("a cancel stops the command and undoes its files", async () => {
    const session = world.session();
    const { task_id } = await session.start((ctx, wait) => ctx.exec(`touch half; ${wait}`), gate.curl("/held/cancel"));
    await gate.arrival("/held/cancel");
    expect((await world.client.cancel(task_id)).status).toBe("cancelled");
    expect(await session.shell("ls")).toBe("");
  });

  test("a killed command's files are stored neither by the next command nor after its turn", async () => {
    const session = world.session();
    const listings = await session.turn(async (ctx) => {
      const found = [];
      for (const ending of [...Array(8).fill("sleep 600"), "true"]) {
        const stop = new AbortController();
        const options = { signal: stop.signal, onOutput: () => stop.abort() };
        const killed = ctx.exec(`head -c 20000000 /dev/urandom > half; echo begun; ${ending}`, options);
        if (await killed.then(Boolean, () => false)) continue;
        found.push((await ctx.exec("ls; rm -f half")).stdout);
      }
      return found;
    });
    // The last may have been stored just before the abort arrived.
    expect(listings.slice(0, 8)).toEqual(Array(8).fill(""));
  });

  test("is answered from the journal when its turn is replayed", async () => {
    const session = world.session();
    const task = await session.start(async (ctx) => {
      const { stdout } = await ctx.exec("echo once >> log; od -An -N8 -tx8 /dev/urandom | tee random");
      await ctx.waitFor("go");
      return stdout;
    });
    await eventsUntil(session.api, "session.hibernated");
    await session.api.signal("go");
    expect((await resultOf(task)).output).toBe(await textOf(session, "random"));
    expect(await textOf(session, "log")).toBe("once\n");
  });

  test("a command that kills its sandbox is tried once more, and then fails with the files as they were", async () => {
    const session = world.session();
    const failure = await session.failure(`touch half; ${gate.curl("/suicide")}; kill -9 $PPID; sleep 600`);
    expect(failure).toMatchObject({ code: "sandbox_crashed" });
    expect(gate.at("/suicide")).toHaveLength(2);
    await session.failure(`${gate.curl("/once", "-d x")}; kill -9 $PPID; sleep 600`);
    expect(gate.at("/once")).toHaveLength(1);
    expect(await session.shell("ls")).toBe("");
  });

  test("a command that has posted is not repeated after the loss of its node", async () => {
    const session = world.session();
    const task = await session.start(
      async (ctx, [post, get, later]) => {
        const error = await ctx.exec(`touch half; ${post}`).catch((error) => error);
        const [retried, read] = [await ctx.exec(post), await ctx.exec(get)];
        ctx.resolve(error);
        return [error.name, retried.stdout, read.stdout, (await ctx.exec(`ls; ${later}`)).stdout];
      },
      [gate.curl("/held/post", "-d x"), gate.curl("/check"), gate.curl("/resolved", "-d x")],
    );
    await gate.arrival("/held/post");
    await replaceNode("SIGKILL");
    const refusal = expect.stringContaining("ctx.resolve");
    expect((await resultOf(task)).output).toEqual(["OutcomeUnknownError", refusal, "/check", "/resolved"]);
    expect(gate.at("/held/post")).toHaveLength(1);
  });

  test("a command is not repeated on top of its own work, which a neighbour's commit stored", async () => {
    const session = world.session();
    const task = await session.start(
      async (ctx, [wait, tell]) => {
        const slow = ctx.exec(`echo once >> log; touch /tmp/begun; ${wait}`).catch(({ name }) => name);
        await ctx.exec("until [ -e /tmp/begun ]; do sleep 0.01; done");
        await ctx.exec(tell);
        return slow;
      },
      [gate.curl("/held/overlap"), gate.curl("/stored")],
    );
    await gate.arrival("/stored");
    await replaceNode("SIGKILL");
    expect((await resultOf(task)).output).toBe("OutcomeUnknownError");
    expect(await textOf(session, "log")).toBe("once\n");
  });

  test("a step's secret reaches a command and not the journal", async () => {
    const session = world.session();
    const output = await session.turn((ctx) =>
      ctx.step("use", ({ secrets }) => ctx.exec('echo "$T"; printf %s "$T" | wc -c', { env: { T: secrets.TOKEN } })),
    );
    expect(output.stdout).toBe(`${"*".repeat(18)}\n18\n`);
    expect(await journalOf(world, "worker", session.id)).not.toContain("a-secret-for-steps");
  });

  test.for([
    [5, {}, /command/],
    ["a\0b", {}, /NUL/],
    ["true", { env: { "A=B": "c" } }, /env/],
    ["true", { env: { A: 1 } }, /env\.A/],
    ["true", { cwd: "missing" }, /missing/],
    ["true", { timeout: "soon" }, /soon/],
    ["true", { stdin: 5 }, /stdin/],
    ["true", { maxOutput: 2 ** 40 }, /maxOutput/],
  ])("refuses %j with %j", async ([command, options, cause]) => {
    expect((await world.session("worker", "refusals").failure(command, options)).message).toMatch(cause);
  });
});

describe("ctx.spawn", () => {
  const SERVER = "echo listening; exec python3 -m http.server 8000 --bind 127.0.0.1";
  const fetchOwn = (path) => `curl -sS --retry 100 --retry-connrefused --retry-delay 1 localhost:8000/${path}`;

  test("a process outlives its turn, a wait and a short sleep, sees new files, and can be stopped", async () => {
    const session = world.session();
    await session.turn((ctx, server) => ctx.spawn(server, { name: "web" }).then(() => ctx.sleep("1500ms")), SERVER);
    await session.api.files.write("page", "uploaded");
    expect(await session.shell(fetchOwn("page"))).toBe("uploaded");
    await session.api.hibernate();
    expect(await session.shell(fetchOwn("page"))).toBe("uploaded");
    const [before, after] = await session.turn(async (ctx) => {
      const web = ctx.process("web");
      return [await web.logs(), await web.stop().then(web.logs)];
    });
    expect(before).toMatchObject({ status: "running", stdout: expect.stringMatching(/^listening\n/) });
    expect(after.status).toBe("exited");
    const events = await eventsUntil(session.api, "session.hibernated");
    expect(dataOfType(events, "session.hibernated")).toEqual([{ reason: "request" }]);
  });

  test("what it writes between turns is stored before the session sleeps", async () => {
    const session = world.session();
    const command = `${gate.curl("/held/between")} > written; ${gate.curl("/wrote")}; sleep 600`;
    await session.turn((ctx, line) => ctx.spawn(line).then(() => null), command);
    (await gate.arrival("/held/between")).response.end("late");
    await gate.arrival("/wrote");
    await session.api.hibernate();
    expect(await textOf(session, "written")).toBe("late");
  });

  test("what it has written by a turn's end belongs to that point", async () => {
    const session = world.session();
    const task = await session.start(
      async (ctx, [tell, wait]) => {
        await ctx.spawn(`echo built > file; ${tell}; sleep 600`);
        await fetch(wait);
      },
      [gate.curl("/built"), `http://${gate.host}/held/built`],
    );
    const next = await session.start((ctx) => ctx.files.remove("file"));
    await gate.arrival("/built");
    (await gate.arrival("/held/built")).response.end();
    await resultOf(next);
    await session.api.rewind({ task: task.task_id });
    expect(await session.shell("cat file")).toBe("built");
  });

  test("a command beside a process's open tunnel is not repeated", async () => {
    const session = world.session();
    const tunnel = gate.curl("/held/tunnel", "--proxytunnel");
    await session.turn((ctx, line) => ctx.spawn(line).then(() => null), tunnel);
    await gate.arrival("/held/tunnel");
    await session.failure(`${gate.curl("/beside")}; kill -9 $PPID; sleep 600`);
    expect(gate.at("/beside")).toHaveLength(1);
  });

  test("only a process with `restart` comes back on another node, until it is stopped", async () => {
    const session = world.session();
    const statuses = () =>
      session.turn((ctx) => Promise.all(["kept", "lost"].map(async (name) => (await ctx.process(name).logs()).status)));
    await session.turn(async (ctx, tell) => {
      await ctx.spawn(`${tell}; sleep 600`, { name: "kept", restart: true });
      await ctx.spawn("sleep 600", { name: "lost" });
    }, gate.curl("/started"));
    await gate.arrival("/started");
    await replaceNode("SIGTERM");
    await session.turn(() => "a turn that runs no command");
    await gate.arrival("/started", 2);
    expect(await statuses()).toEqual(["running", "gone"]);
    await session.turn((ctx) => ctx.process("kept").stop());
    await replaceNode("SIGTERM");
    expect(await statuses()).toEqual(["gone", "gone"]);
  });
});

describe("ctx.files", () => {
  test("reads, writes, lists and removes with no sandbox, and commands see the same", async () => {
    const session = world.session();
    const found = await session.turn(async ({ files }) => {
      await files.write("a/b/世界.txt", "héllo");
      await files.write("/workspace/run", new Uint8Array([108, 115]), { mode: 0o755 });
      await files.write("run", "echo ran");
      await files.mkdir("empty");
      await files.write("gone/file", "");
      await files.remove("gone");
      return {
        text: await files.read("a/../a/b/世界.txt"),
        bytes: [...(await files.readBytes("run", { offset: 1, length: 2 }))],
        all: (await files.list("", { recursive: true })).map(({ path, kind, size }) => `${path} ${kind} ${size}`),
        top: (await files.list("a")).map(({ path }) => path),
        missing: (await files.stat("gone")) ?? "nothing",
      };
    });
    expect(found).toEqual({
      text: "héllo",
      bytes: [99, 104],
      all: ["a folder 0", "a/b folder 0", "a/b/世界.txt file 6", "empty folder 0", "run file 8"],
      top: ["a/b"],
      missing: "nothing",
    });
    expect(await session.shell("./run; cat a/b/*; ls -d empty")).toBe("ran\nhélloempty");
  });

  test("follows links inside the workspace, and none that leads out", async () => {
    const session = world.session();
    await session.shell("mkdir d; echo in > d/f; ln -s /workspace/d abs; ln -s /etc out; ln -s ../.. d/up; ln -s o o");
    const messages = await session.turn(({ files }) =>
      Promise.all(
        [
          files.read("abs/f"),
          files.read("out/passwd"),
          files.write("out/x", ""),
          files.read("d/up/etc/passwd"),
          files.read("../x"),
          files.read("o"),
          files.read("d"),
          files.write("d", ""),
          files.write("d/f/g", ""),
          files.read("missing"),
          files.remove("."),
        ].map((result) => result.catch(({ message }) => message.replace(/.*" /, ""))),
      ),
    );
    expect(messages).toEqual([
      "in\n",
      ...Array(4).fill("leads outside the workspace"),
      "leads through too many links",
      "is a folder, not a file",
      "is a folder already",
      "leads through a file",
      "in the workspace",
      "is the workspace itself",
    ]);
  });

  test("a file's content is not in the journal", async () => {
    const session = world.session();
    await session.turn((ctx) => ctx.files.write("file", "content".toUpperCase()));
    expect(await journalOf(world, "worker", session.id)).not.toContain("CONTENT");
  });

  test("an upload waits for the turn before it", async () => {
    const session = world.session();
    const task = await session.start(async (ctx) => {
      await ctx.waitFor("go");
      return ctx.files.list();
    });
    const upload = session.api.files.write("late", "text");
    await until(async () => (await session.api.get()).unfinished_tasks === 2);
    await session.api.signal("go");
    expect((await resultOf(task)).output).toEqual([]);
    await upload;
    expect(await session.shell("cat late")).toBe("text");
  });

  test("an upload goes in while a turn waits to receive, ahead of the task behind it", async () => {
    const session = world.session();
    const task = await session.start(async (ctx) => {
      const { input } = await ctx.receive();
      return ctx.files.read(input.input);
    });
    await eventsUntil(session.api, "session.hibernated");
    await session.api.files.write("in.csv", "\ufeffa,b");
    await session.start("", "in.csv");
    expect((await resultOf(task)).output).toBe("\ufeffa,b");
  });

  test("folders that are too deep in all are refused", async () => {
    const session = world.session();
    const message = await session.turn(async ({ files }) => {
      for (let top = 0; ; top++) {
        const error = await files.mkdir(`${top}${"/a".repeat(1990)}`).catch((error) => error);
        if (error)
          return files
            .list()
            .then((all) => Promise.all(all.map(({ path }) => files.remove(path))))
            .then(() => error.message);
      }
    });
    expect(message).toMatch(/too long in all.*limits\.workspaceFiles/);
  });

  test("a call's files are copied for its turn, and outlive the caller", async () => {
    const [caller, callee] = [world.session(), world.session()];
    await caller.shell(
      "mkdir -p data/empty; seq 200000 > data/n; chmod 600 data/n; echo private > other; ln -s data/n last",
    );
    const output = await caller.turn((ctx, session) => {
      const code = "async (ctx) => (await ctx.exec('find . -printf \"%p %m\\\\n\" | sort; tail -1 data/n')).stdout";
      return ctx.call("worker", { code }, { session, files: ["data", "last"] });
    }, callee.id);
    expect(output).toMatch(/\n\.\/data 755\n\.\/data\/empty 755\n\.\/data\/n 600\n\.\/last 600\n200000\n$/);
    await caller.api.delete();
    expect(await namesIn(callee)).toEqual(["data", "last"]);
    expect(await textOf(callee, "data/n")).toMatch(/\n200000\n$/);
  });

  test("a session that is deleted and made again has none of its old files, nor its old sandbox", async () => {
    const session = world.session();
    await session.shell("touch old /tmp/old");
    await session.api.delete();
    expect(await session.shell("ls; ls /tmp/old 2>/dev/null; true")).toBe("");
  });
});
