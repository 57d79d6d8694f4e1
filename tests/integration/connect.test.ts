import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startFleet, until } from "../support/fleet.ts";
import { deployTurn, listen } from "../support/turns.ts";

let world;
beforeAll(async () => {
  world = await startFleet({ counts: { monitor: 0 } });
});
afterAll(() => world?.stop());

/** A TCP server that lasts as long as the test. */
async function serve(context, server = createServer()) {
  const sockets = [];
  server.on("connection", (socket) => sockets.push(socket.on("error", () => {})));
  const host = await listen(server);
  context.onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return { host, port: Number(host.split(":")[1]), sockets };
}

test.concurrent("a socket is refused outside a step, and to what is not listed", async (context) => {
  const [listed, unlisted] = [await serve(context), await serve(context)];
  const { session } = await deployTurn(
    world,
    context,
    async (ctx, { input: [good, bad] }) => {
      const attempt = (...args) =>
        new Promise((resolve) => {
          const socket = require("node:net").connect(...args, () => resolve("connected"));
          socket.on("error", ({ code, message }) => resolve(`${code} ${message}`));
        });
      const inStep = (...args) => ctx.step("try", () => attempt(...args));
      return [
        await attempt(good, "127.0.0.1"),
        await inStep(bad, "127.0.0.1"),
        await inStep("/tmp/none"),
        await inStep(good),
      ];
    },
    { connect: [listed.host] },
  );
  expect(await session.run([listed.port, unlisted.port])).toEqual([
    expect.stringMatching(/^EACCES a socket can be opened only inside ctx.step/),
    `EACCES The agent may not reach ${unlisted.host}. To allow it, add "${unlisted.host}" to its connect list.`,
    expect.stringContaining("not to a path"),
    "connected",
  ]);
  await until(() => listed.sockets.length === 1);
  expect(unlisted.sockets).toEqual([]);
});

test.concurrent("a deploy refuses an entry without a port", async (context) => {
  await expect(deployTurn(world, context, () => {}, { connect: ["127.0.0.1"] })).rejects.toThrow("needs a port");
});

test.concurrent("TLS works, and checks the certificate", async (context) => {
  const subject = "-subj /CN=localhost -addext subjectAltName=DNS:localhost";
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -days 1 ${subject}`;
  const pem = execFileSync("openssl", request.split(" "), { encoding: "utf8", stdio: "pipe" });
  const { host, port } = await serve(
    context,
    createTlsServer({ key: pem, cert: pem }, (socket) => socket.on("error", () => {}).pipe(socket)),
  );
  const { session } = await deployTurn(
    world,
    context,
    (ctx, { input }) =>
      ctx.step("echo", () => require("node:stream/consumers").text(require("node:tls").connect(input).end("hello"))),
    { connect: [host] },
  );
  const ca = pem.slice(pem.indexOf("-----BEGIN CERTIFICATE"));
  expect(await session.run({ host: "localhost", port, ca })).toBe("hello");
  await expect(session.run({ host: "localhost", port })).rejects.toThrow("self-signed certificate");
  await expect(session.run({ host: "127.0.0.1", port, ca })).rejects.toThrow("does not match");
});

test.concurrent("a step that does not read holds the sender back, and then gets every byte", async (context) => {
  const server = await serve(context);
  const { session, api } = await deployTurn(
    world,
    context,
    (ctx, { input, get }) =>
      ctx.step("read", async () => {
        const socket = require("node:net").connect(input, "127.0.0.1");
        await get("/held");
        const buffered = socket.readableLength;
        let total = 0;
        for await (const chunk of socket) total += chunk.length;
        return { buffered, total };
      }),
    { connect: [server.host] },
  );
  const output = session.run(server.port);
  (await until(() => server.sockets[0])).end(Buffer.alloc(32 * 1024 * 1024));
  const { response } = await api.arrival("/held");
  for (let trips = 0; trips < 20; trips++) await session.get();
  response.end();
  expect((await output).total).toBe(32 * 1024 * 1024);
  expect((await output).buffered).toBeLessThanOrEqual(256 * 1024);
});

test.concurrent("a sandbox's sockets are bounded, and a cancel closes them", async (context) => {
  const server = await serve(context);
  const { session, api } = await deployTurn(
    world,
    context,
    (ctx, { input, post }) =>
      ctx.step("many", async () => {
        const open = () => require("node:events").once(require("node:net").connect(input, "127.0.0.1"), "connect");
        const outcomes = await Promise.allSettled(Array.from({ length: 130 }, open));
        await post(
          "/held",
          outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [outcome.reason.code] : [])),
        );
      }),
    { connect: [server.host] },
  );
  const task = await session.send(server.port);
  expect((await api.arrival("/held")).body).toBe('["EMFILE","EMFILE"]');
  await until(() => server.sockets.length === 128);
  const closed = Promise.all(server.sockets.map((socket) => once(socket, "close")));
  expect((await world.client.cancel(task.task_id)).status).toBe("cancelled");
  await closed;
});

test.concurrent("telemetry is answered at once, with its secret, and a replay does not send it again", async (context) => {
  await world.client.setSecret("OTEL_KEY", "otel-key-value");
  const { session, api } = await deployTurn(
    world,
    context,
    async (ctx, { post, sleep }) => {
      const answers = [await post("/held/first", 1)];
      await sleep(1);
      answers.push(await post("/held/second", 2));
      await ctx.waitFor("go");
      answers.push(await post("/held/last", 3));
      return answers;
    },
    (host) => ({ egress: [], telemetry: [host], secrets: { OTEL_KEY: { host, header: "x-key" } } }),
  );
  const task = await session.send(null);
  expect(await api.arrival("/held/second")).toMatchObject({ body: "2", headers: { "x-key": "otel-key-value" } });
  await until(async () => (await world.client.task(task.task_id)).status === "waiting");
  await session.hibernate();
  await session.signal("go");
  expect((await world.client.task(task.task_id, { wait: "30s" })).output).toEqual(["{}", "{}", "{}"]);
  await api.arrival("/held/last");
  expect(api.arrivals.map(({ body }) => body).sort()).toEqual(["1", "2", "3"]);
});

test.concurrent("telemetry is not sent again by a turn that had no record yet, and is bounded", async (context) => {
  const { name, session, api, killSandbox } = await deployTurn(
    world,
    context,
    async (_ctx, { post, input }) => {
      for (let count = 0; count < input; count++) await post("/held", count);
      if (input > 1) return;
      // Waits without a record.
      await new Promise(() => {});
    },
    (host) => ({ telemetry: [host] }),
  );
  const task = await session.send(1);
  await api.arrival("/held");
  await killSandbox();
  await world.client.cancel(task.task_id);
  await session.run(100);
  await api.arrival("/held", 32);
  await until(() => world.logs.some(({ message, fields }) => fields?.agent === name && /in flight/.test(message)));
  expect(api.arrivals.map(({ body }) => Number(body)).sort((a, b) => a - b)).toEqual([0, ...Array(31).keys()]);
});

test.concurrent("class instances come back through deserialize, after hibernation and in a replay", async () => {
  await world.deploy(`
    class Cart {
      items = [];
      add(item) { return this.items.push(item); }
    }
    export default {
      name: "carts",
      state: () => ({ cart: new Cart() }),
      serialize: ({ cart }) => cart.items,
      deserialize: (items) => ({ cart: Object.assign(new Cart(), { items }) }),
      async onTask(ctx, { item, wait }) {
        ctx.state.cart.add(item);
        if (wait) ctx.state.cart.add((await ctx.waitFor("more")).data);
        return [ctx.state.cart instanceof Cart, ...ctx.state.cart.items];
      },
    };`);
  const session = world.client.agent("carts").session("main");
  await session.run({ item: "a" });
  await session.hibernate();
  const task = await session.send({ item: "b", wait: true });
  await until(async () => (await world.client.task(task.task_id)).status === "waiting");
  await session.hibernate();
  await session.signal("more", "c");
  expect((await world.client.task(task.task_id, { wait: "30s" })).output).toEqual([true, "a", "b", "c"]);
  expect((await session.get()).state).toEqual(["a", "b", "c"]);
});
