/** Makes the sessions of a stored fleet. Between them they have every type of record and every packing form. */

import { once } from "node:events";
import { createServer } from "node:http";
import { job, runnerSource } from "../support/backups.ts";
import { until } from "../support/fleet.ts";

export const AGENT = "keeper";
export const SECRET = "a-stored-secret";

/** As text, since a repeat must have the same input whatever compiles this file. */
export const count = job("({ state }) => (state.count = (state.count ?? 0) + 1)");

/** It repeats too far apart for LZ4, so it is large where it is stored and small in the fixture. */
const grow = job((ctx, times) => {
  let seed = 1;
  const letters = Array.from({ length: 70_000 }, () => {
    seed = (seed * 48271) % 2147483647;
    return "ab"[seed % 2];
  });
  ctx.state.text = letters.join("").repeat(times);
  return ctx.state.text;
});

/** It leaves unanswered what is asked for under `/held`, the first time. */
async function startApi() {
  const seen = new Set();
  const server = createServer(({ url }, response) => {
    if (!url.startsWith("/held") || seen.has(url)) response.end(url);
    else if (url === "/held/stream") response.write("the start");
    seen.add(url);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { server, seen, host: `127.0.0.1:${server.address().port}` };
}

/** `isEarly`: the build has no workspaces, rewinds, migrations or archive. Gives what the test needs to carry on. */
export async function makeSessions(world, provider, isEarly) {
  const api = await startApi();
  const url = `http://${api.host}`;
  const settings = {
    egress: [api.host],
    calls: [AGENT],
    secrets: { TOKEN: "steps" },
    ...(!isEarly && { codeSandbox: {} }),
  };
  const at = (id, agent = AGENT) => world.client.agent(agent).session(id);
  const status = async (id, agent?) => (await at(id, agent).get()).status;
  const end = ({ task_id }) => world.client.task(task_id, { wait: "30s" });
  await world.client.setSecret("TOKEN", SECRET);
  await world.deploy(runnerSource(AGENT, settings, 1));

  const cut = await at("cut").send(
    job(async (ctx, url) => {
      const payment = fetch(`${url}/held/pay`, { method: "POST" }).catch((error) => ctx.resolve(error));
      const stream = await fetch(`${url}/held/stream`);
      ctx.emit("began");
      return [await stream.text(), await payment];
    }, url),
  );
  for await (const { type } of at("cut").events()) if (type === "began") break;
  await until(() => api.seen.has("/held/pay"));
  const [node] = world.fleet.services["pool-manager"];
  node.child.kill("SIGKILL");
  await node.restart();
  await end(cut);

  const repeated = await at("plain é").sendAndWait(count, { idempotencyKey: "a key" });
  provider.answerAll("a-model", (call) => call.say("Hello").end());
  await at("plain é").run(
    job(
      async (ctx, { url, count }) => {
        Object.assign(ctx.state, {
          when: new Date(Date.now()),
          map: new Map([[1n, Uint8Array.of(1, 2)]]),
          luck: Math.random(),
        });
        await new Promise((resolve) => setTimeout(resolve, 1));
        await ctx.step("a step", () => 1);
        for (const more of ["", "b"]) await fetch(`${url}/post`, { method: "POST", body: "a".repeat(600) + more });
        await ctx.chat({ model: "a-model", messages: [{ role: "user", content: "Hi" }] });
        ctx.log.info("a line");
        ctx.emit("an-event", { a: 1 });
        ctx.checkpoint("a checkpoint");
        ctx.schedule("once", new Date("2999-01-01"), count);
        ctx.schedule("gone", "1h", count);
        ctx.unschedule("gone");
        return ctx.call("keeper", count, { session: "called" });
      },
      { url, count },
    ),
  );
  await at("plain é").sendAndWait(job(() => Promise.reject(new Error("a failure"))));

  await at("busy").run(
    job(
      (ctx, count) => ctx.schedule("often", { cron: "* * * * * *" }, count),
      job(async (ctx) => {
        await ctx.sleep("1500ms");
        ctx.unschedule("often");
      }),
    ),
  );
  await until(async () => (await at("busy").get()).schedules.length === 0);
  const cancelled = await at("busy").send(
    job(async (ctx) => {
      const task = await ctx.receive();
      task.reply(task.input.input);
      await ctx.waitFor("never");
    }),
  );
  await at("busy").run(job(() => {}, "received"));
  await world.client.cancel(cancelled.task_id);

  await at("large").run({ ...grow, input: 8 });
  await at("large").run(job(() => "hello ".repeat(4000), "x".repeat(140_000)));

  // Their snapshots are as they are and in LZ4.
  await at("small").run(job(() => {}, "x".repeat(40_000)));
  await at("medium").run(
    job(({ state }, text) => void Object.assign(state, { text: text.slice(-2000) }), "x".repeat(40_000)),
  );

  await at("deleted").run(count);
  const deletedAt = (await at("deleted").hibernate()).last_event_id;
  await at("deleted").delete();
  await at("reborn").run(count);
  await at("reborn").delete();
  await at("reborn").run(count);

  await at("waiting").signal("early", "kept");
  const waiting = await at("waiting").send(
    job(async (ctx, url, label) => {
      const fetched = await (await fetch(`${url}/once`, { method: "POST" })).text();
      return [fetched, (await ctx.waitFor("go")).data, (await ctx.waitFor("early")).data, label];
    }, url),
  );
  const queued = await at("waiting").send(count);
  await until(async () => (await status("waiting")) !== "awake");

  const migration = "migrate: (stored) => ({ ...stored, migrated: true }),";
  await world.deploy(
    isEarly ? runnerSource(AGENT, settings, 2) : runnerSource(AGENT, { ...settings, stateVersion: 2 }, 2, migration),
  );
  await at("called").run(count);
  const ids = ["cut", "plain é", "called", "busy", "large", "small", "medium", "reborn", "waiting"].map((id) => [
    AGENT,
    id,
  ]);

  if (!isEarly) {
    await at("files").files.write("uploaded.txt", "u".repeat(600_000));
    await at("files").run(
      job(async (ctx) => {
        await ctx.exec("mkdir -p a; echo one > a/b.txt; ln -s a/b.txt link; seq 2000", { maxOutput: 100 });
        await ctx.exec("curl -s http://refused.example");
        await ctx.spawn("sleep 1000", { name: "server", restart: true });
        await ctx.process("server").stop();
        ctx.checkpoint("before");
        await ctx.files.write("a/b.txt", "two");
      }),
    );
    await at("files").fork({ sessionId: "forked" });
    await at("files").rewind({ checkpoint: "before" });

    await world.deploy(runnerSource("cold", { ...settings, retention: { archiveAfter: "1s" } }));
    await at("archived", "cold").files.write("a.txt", "kept cold");
    await at("archived", "cold").run({ ...grow, input: 3 });
    await at("archived", "cold").run(job((ctx, count) => ctx.schedule("once", new Date("2999-01-01"), count), count));
    await at("archived", "cold").hibernate();
    await until(async () => (await status("archived", "cold")) === "archived");
    ids.push([AGENT, "files"], [AGENT, "forked"], ["cold", "archived"]);
  }
  for (const [agent, id] of ids) await at(id, agent).hibernate();
  // It stays locked by a node that is gone, with loose entries and a snapshot in LZ4.
  await at("awake").run({ ...grow, input: 8 });
  await at("awake").run(job(() => "hello ".repeat(4000)));
  api.server.close().closeAllConnections();
  return { ids: [...ids, [AGENT, "awake"]], repeated, deletedAt, waiting: waiting.task_id, queued: queued.task_id };
}
