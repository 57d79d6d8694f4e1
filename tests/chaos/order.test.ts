import { afterAll, beforeAll, expect, test } from "vitest";
import { Client } from "../../libs/client/index.ts";
import { partitionOf } from "../../libs/protocol/address.ts";
import { STREAMS } from "../../libs/protocol/subjects.ts";
import { until } from "../support/fleet.ts";
import { type Ledger, namesUpTo, startLedger } from "./ledger.ts";
import { addressOf, publishTasks, withNats } from "./nats.ts";
import { countsOf } from "./processes.ts";

const PARTITIONS = 4;

let ledger: Ledger;
let fleet: Ledger["fleet"];
beforeAll(async () => {
  ledger = await startLedger({ counts: { gateway: 2, scheduler: 2 }, env: { DORMOUSE_PARTITIONS: `${PARTITIONS}` } });
  fleet = ledger.fleet;
  await schedulersHold([2, 2]);
});
afterAll(() => ledger?.stop());

const partitionFor = (id) => partitionOf(addressOf("ledger", id), PARTITIONS);
const sessionIn = (partition, prefix) =>
  namesUpTo(100)
    .map((number) => `${prefix}-${number}`)
    .find((id) => partitionFor(id) === partition);

const publish = (ids, names, rest = {}) =>
  publishTasks(
    fleet,
    names.flatMap((name) => ids.map((id) => [addressOf("ledger", id), { name, ...rest }])),
  );

const schedulersHold = (shares) =>
  until(async () => {
    const counts = await Promise.all(fleet.services.scheduler.map((it) => countsOf(ledger.client, it)));
    return shares.every((share, index) => counts[index].partitions === share);
  }, `the schedulers to hold ${shares} partitions`);

test.each([
  ["one gateway", [0, 0]],
  ["two gateways", [0, 1]],
])("a task sent twice at once with one key runs once: %s", async (_, gateways) => {
  const id = `twice-${gateways.join("")}`;
  const clients = gateways.map((index) => new Client({ url: fleet.urls[index], apiKey: fleet.apiKey }));
  const session = ledger.session(id);
  const names = namesUpTo(20);
  for (const [index, name] of names.entries()) {
    const send = (client) => ledger.session(id, client).api.sendAndWait({ name }, { idempotencyKey: name });
    const [first, second] = await Promise.all(clients.map(send));
    expect(first).toMatchObject({ status: "completed", output: index + 1 });
    expect(second).toEqual(first);
    // Half of the pairs then race to wake the session.
    if (index % 2 === 0) await session.api.hibernate();
  }
  expect(await session.api.run({ name: "0" }, { idempotencyKey: "0" })).toBe(1);
  expect(session.effects).toEqual(names);
});

test("fifty tasks sent to one session over HTTP run in order", async () => {
  const session = ledger.session("fifty-http");
  const names = namesUpTo(50);
  for (const name of names) await session.api.send({ name, gate: name === "0" && "GET" });
  expect(await session.api.get()).toMatchObject({ unfinished_tasks: 50 });
  session.openGate();
  expect(await session.namesAt(50)).toEqual(names);
  expect(session.effects).toEqual(names);
});

test("fifty tasks published to one session in one burst run in order", async () => {
  const session = ledger.session("fifty-nats");
  const names = namesUpTo(50);
  await publish(["fifty-nats"], names);
  expect(await session.namesAt(50)).toEqual(names);
  expect(session.effects).toEqual(names);
});

test("a lost delivery makes the consumer anew, and keeps the order", async () => {
  const names = namesUpTo(10);
  await withNats(fleet, async (manager, connection) => {
    const findConsumer = async () =>
      (await manager.consumers.list(STREAMS.tasks).next()).find(
        ({ name, num_waiting }) => name.startsWith(`partition_${partitionFor("gap")}_`) && num_waiting > 0,
      );
    const before = await until(findConsumer);
    // What is delivered here, the scheduler never sees.
    const pull = `$JS.API.CONSUMER.MSG.NEXT.${STREAMS.tasks}.${before.name}`;
    const lost = [];
    connection.subscribe("lost", { callback: (_, { data }) => data.length > 0 && lost.push(data) });
    connection.publish(pull, "1", { reply: "lost" });
    await until(async () => (await findConsumer()).num_waiting > before.num_waiting);

    await publish(["gap"], names);
    expect(await ledger.session("gap").namesAt(10)).toEqual(names);
    expect(lost).toHaveLength(1);
    expect((await until(findConsumer)).name).not.toBe(before.name);
  });
});

test("3,000 tasks for a blocked session do not stall its partition", async () => {
  const blocked = ledger.session("blocked");
  const names = namesUpTo(3000);
  await blocked.api.send({ name: "first", gate: "GET" });
  await publish(["blocked"], names, { silent: true });

  const neighbour = ledger.session(sessionIn(partitionFor("blocked"), "neighbour"));
  expect(await neighbour.api.run({ name: "past" })).toBe(1);
  await until(async () => (await ledger.client.status()).queued_tasks === 0);
  expect(await blocked.api.get()).toMatchObject({ unfinished_tasks: 3001 });

  blocked.openGate();
  await blocked.api.hibernate();
  expect(await blocked.namesAt(3001)).toEqual(["first", ...names]);
});

test("order holds while a scheduler freezes, thaws with old deliveries, and stops", async () => {
  const ids = Array.from({ length: PARTITIONS }, (_, partition) => sessionIn(partition, "moving"));
  const sessions = ids.map((id) => ledger.session(id));
  const [old, other] = fleet.services.scheduler;
  const names = namesUpTo(60);
  const unsent = [...names];
  const publishMore = () => publish(ids, unsent.splice(0, 10));

  await publishMore();
  old.child.kill("SIGSTOP");
  await publishMore();
  await Promise.all(sessions.map((session) => session.namesAt(20)));
  expect(await countsOf(ledger.client, other)).toMatchObject({ partitions: PARTITIONS });

  await publishMore();
  old.child.kill("SIGCONT");
  await publishMore();
  await schedulersHold([2, 2]);

  await publishMore();
  const stopped = other.child.stop();
  await publishMore();
  await stopped;
  expect(await other.child.exited).toEqual({ code: 0, signal: null });

  for (const session of sessions) {
    expect(await session.namesAt(names.length)).toEqual(names);
    expect(session.effects).toEqual(names);
  }
});
