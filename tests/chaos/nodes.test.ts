import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import type { LocalService } from "../../libs/local/fleet-service.ts";
import { eventsOf } from "../support/conversation-replay.ts";
import { until } from "../support/fleet.ts";
import { type Ledger, startLedger } from "./ledger.ts";
import { addressOf, readResultsStream } from "./nats.ts";
import { countsOf } from "./processes.ts";

// Each test starts and ends with one node.
let ledger: Ledger;
let node: LocalService;
beforeAll(async () => {
  ledger = await startLedger();
  [node] = ledger.fleet.services["pool-manager"];
});
afterAll(() => ledger?.stop());

const pidsThatLogged = (text) => ledger.logs.filter(({ message }) => message === text).map(({ fields }) => fields.pid);

test("a node thawed after its takeover commits, emits and requests nothing, and then serves again", async () => {
  const { fleet, client } = ledger;
  const idle = ledger.session("idle");
  await idle.api.run({ name: "before" });
  const busy = ledger.session("busy");
  const receipts = [await busy.api.send({ name: "cut", gate: "GET" }), await busy.api.send({ name: "queued" })];
  await busy.reachesGate();
  const successor = await fleet.add("pool-manager");
  await until(async () => (await countsOf(client, node)).running_turns === 1);

  node.child.kill("SIGSTOP");
  await busy.reachesGate(2);
  // The frozen node gets this answer too, and its turn goes on from there when it thaws.
  busy.openGate();
  expect(await busy.outcomesOf(receipts)).toEqual([1, 2]);
  expect(await idle.api.run({ name: "meanwhile" })).toBe(2);
  await busy.api.hibernate();
  const before = await busy.api.get();

  node.child.kill("SIGCONT");
  await until(async () => (await countsOf(client, node)).running_turns === 0);
  expect(await busy.api.get()).toEqual(before);
  expect(pidsThatLogged("busy noted cut")).toEqual([successor.child.pid]);

  // It still has the idle session in memory, as that was before the takeover.
  await successor.child.stop();
  expect(await idle.api.run({ name: "after" })).toBe(3);
  expect(await busy.api.run({ name: "after" })).toBe(3);
  expect(idle.effects).toEqual(["before", "meanwhile", "after"]);
  expect(busy.effects).toEqual(["cut", "queued", "after"]);
  const emitted = await until(async () => {
    const events = await readResultsStream(fleet, `dormouse.events.${addressOf("ledger", "busy")}`);
    return events.at(-1)?.data === "after" && events;
  });
  expect(emitted.map(({ data }) => data)).toEqual(busy.effects);
});

test("a node told to stop finishes its turn, hands queued tasks on, and fails nothing", async () => {
  const session = ledger.session("drained");
  const receipts = [
    await session.api.send({ name: "running", gate: "POST" }),
    await session.api.send({ name: "queued" }),
  ];
  await session.reachesGate();
  const leaving = node;
  const { pid, exited } = leaving.child;
  node = await ledger.fleet.add("pool-manager");

  leaving.child.kill("SIGTERM");
  await until(async () => (await fetch(`http://127.0.0.1:${leaving.port}/readyz`)).status === 503);
  receipts.push(await session.api.send({ name: "late" }));
  session.openGate();

  expect(await session.outcomesOf(receipts)).toEqual([1, 2, 3]);
  expect(await exited).toEqual({ code: 0, signal: null });
  expect(session.gateArrivals()).toBe(1);
  expect(session.effects).toEqual(["running", "queued", "late"]);
  await until(() => pidsThatLogged("drained noted late").length > 0);
  const pids = session.effects.flatMap((name) => pidsThatLogged(`drained noted ${name}`));
  expect(pids).toEqual([pid, node.child.pid, node.child.pid]);
});

test("with no node a task gets its 202, and runs when one arrives", async () => {
  const known = ledger.session("known");
  const fresh = ledger.session("fresh");
  await known.api.run({ name: "before" });
  await node.child.stop();

  const receipts = [];
  for (const [{ path }, name] of [
    [known, "waited"],
    [fresh, "first"],
    [fresh, "second"],
  ]) {
    const { status, body } = await ledger.request("POST", `${path}/tasks`, { input: { name } });
    expect([status, body.status]).toEqual([202, "queued"]);
    receipts.push(body);
  }
  expect((await ledger.client.status()).problems).toEqual(["No pool-manager is running."]);

  await node.restart();
  expect(await fresh.outcomesOf(receipts)).toEqual([2, 1, 2]);
  await fresh.api.hibernate();
  const types = (await eventsOf(fresh.api)).map(({ type }) => type);
  expect(types.slice(0, 3)).toEqual(["task.queued", "task.queued", "session.awake"]);
});

test("with no node the repeat of an ended task gets its result", async () => {
  const { path } = ledger.session("repeated");
  const send = () =>
    ledger.request("POST", `${path}/tasks?wait=30s`, { input: { name: "once" } }, { "idempotency-key": "k" });
  const first = await send();
  await node.child.stop();
  onTestFinished(() => node.restart());
  expect(await send()).toMatchObject({ status: 200, body: { ...first.body, output: 1 } });
});
