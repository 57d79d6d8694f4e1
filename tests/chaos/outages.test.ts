import { rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { BEATS_UNTIL_LOST } from "../../libs/policy/liveness.ts";
import { HEARTBEAT_MS } from "../../libs/protocol/fleet.ts";
import { STREAMS } from "../../libs/protocol/subjects.ts";
import { eventsOf } from "../support/conversation-replay.ts";
import { until } from "../support/fleet.ts";
import { type Ledger, startLedger } from "./ledger.ts";
import { addressOf, readResultsStream, withNats } from "./nats.ts";
import { kill } from "./processes.ts";

/** Well past the silence after which a node counts as lost. */
const OUTAGE_MS = 1.5 * BEATS_UNTIL_LOST * HEARTBEAT_MS;

const OUTAGES = {
  killed: { begin: kill, end: (server) => server.restart() },
  frozen: { begin: ({ child }) => child.kill("SIGSTOP"), end: ({ child }) => child.kill("SIGCONT") },
};

let ledger: Ledger;
let fleet: Ledger["fleet"];
beforeAll(async () => {
  ledger = await startLedger();
  fleet = ledger.fleet;
});
afterAll(() => ledger?.stop());

/** The services that do not answer 200 at this path, with what they answer. */
async function failing(path) {
  const answers = await Promise.all(
    Object.entries(fleet.services).map(async ([name, [{ port }]]) => [
      name,
      (await fetch(`http://127.0.0.1:${port}${path}`)).status,
    ]),
  );
  return Object.fromEntries(answers.filter(([, status]) => status !== 200));
}

const eventually = (read) => expect.poll(read, { timeout: 30_000 });

test.each([
  ["redis", "killed", ["scheduler", "state-store"]],
  ["redis", "frozen", ["scheduler", "state-store"]],
  ["nats", "killed", ["gateway", "scheduler", "pool-manager", "state-store", "monitor"]],
])("with %s %s all services are healthy, and those that need it are not ready", async (server, how, dependants) => {
  expect(await failing("/readyz")).toEqual({});
  await OUTAGES[how].begin(fleet[server]);
  await eventually(() => failing("/readyz")).toEqual(Object.fromEntries(dependants.map((name) => [name, 503])));
  expect(await failing("/healthz")).toEqual({});
  await OUTAGES[how].end(fleet[server]);
  await eventually(() => failing("/readyz")).toEqual({});
  await eventually(() => ledger.client.status()).toMatchObject({ healthy: true, problems: [] });
});

test.each([
  ["nats", "killed"],
  ["nats", "frozen"],
  ["redis", "killed"],
])("%s %s for several seconds causes no takeover", async (server, how) => {
  const session = ledger.session(`${server}-${how}`);
  // A takeover would make this request's outcome unknown, and fail the task.
  const receipts = [await session.api.send({ name: "running", gate: "POST" })];
  await session.reachesGate();

  await OUTAGES[how].begin(fleet[server]);
  const sent = session.api.send({ name: "during" });
  session.openGate();
  await sleep(OUTAGE_MS);
  expect(session.effects, "nothing leaves before it is durable").toEqual([]);
  await OUTAGES[how].end(fleet[server]);

  expect(await session.outcomesOf([...receipts, await sent])).toEqual([1, 2]);
  expect(session.effects).toEqual(["running", "during"]);
  await session.api.hibernate();
  expect((await eventsOf(session.api)).filter(({ type }) => type === "session.awake")).toHaveLength(1);
  expect(ledger.logs.filter(({ message }) => message === "a node is lost")).toEqual([]);
});

async function killAndWipeNats() {
  await kill(fleet.nats);
  await rm(join(ledger.folder, "data/nats/jetstream"), { recursive: true });
}

test("NATS back without its data loses no accepted task, and an event stream misses nothing", async () => {
  const session = ledger.session("wiped");
  const seen = [];
  const following = (async () => {
    for await (const event of session.api.events()) {
      seen.push(event);
      if (event.type === "session.hibernated") return;
    }
  })();
  const receipts = [
    await session.api.send({ name: "running", gate: "POST" }),
    await session.api.send({ name: "queued" }),
  ];
  await session.reachesGate();
  await until(() => seen.length > 0);

  await killAndWipeNats();
  const sent = session.api.send({ name: "during" });
  session.openGate();
  await fleet.nats.restart();

  receipts.push(await sent);
  expect(await session.outcomesOf(receipts)).toEqual([1, 2, 3]);
  await session.api.hibernate();
  await following;
  expect(seen).toEqual(await eventsOf(session.api));
  expect(seen.filter(({ type }) => type === "noted").map(({ data }) => data)).toEqual(["running", "queued", "during"]);
  const published = async () =>
    (await readResultsStream(fleet, `dormouse.results.${addressOf("ledger", "wiped")}`)).map((it) => it.output).sort();
  await eventually(published).toEqual([1, 2, 3]);
});

test("streams that cannot be made again when NATS comes back are made once they can", async () => {
  const [{ child: store }] = fleet.services["state-store"];
  store.kill("SIGSTOP");
  await killAndWipeNats();
  await fleet.nats.restart();
  await withNats(fleet, async ({ streams }) => {
    await streams.add({ name: "IN_THE_WAY", subjects: ["dormouse.tasks.>"] });
    store.kill("SIGCONT");
    await until(() => ledger.logs.some(({ message }) => message.includes("cannot set up the stream")));
    await streams.delete("IN_THE_WAY");
    // A task proves nothing here: its first attempt needs no stream.
    await eventually(async () => (await streams.names().next()).sort()).toEqual(Object.values(STREAMS).sort());
  });
  expect(await ledger.session("late-streams").api.run({ name: "served" })).toBe(1);
});

test("a result that its caller waited for is stored only if the stream has a consumer", async () => {
  const { api } = ledger.session("audience");
  await withNats(fleet, async ({ consumers }) => {
    for await (const { name } of consumers.list(STREAMS.results)) await consumers.delete(STREAMS.results, name);
  });
  // A new state-store has no memory of those consumers, and a stop lets it settle its outbox.
  const [store] = fleet.services["state-store"];
  await store.restart();
  await api.run({ name: "unheard" });
  await store.restart();

  await withNats(fleet, ({ consumers }) =>
    consumers.add(STREAMS.results, { durable_name: "reader", ack_policy: "none" }),
  );
  const { task_id } = await api.sendAndWait({ name: "heard" });
  const subject = `dormouse.results.${addressOf("ledger", "audience")}`;
  await eventually(() => readResultsStream(fleet, subject)).toMatchObject([{ task_id, output: 2 }]);
});

test("a result that JetStream did not take is published later, by another state-store", async () => {
  await withNats(fleet, ({ streams }) => streams.delete(STREAMS.results));
  const { task_id } = await ledger.session("unpublished").api.sendAndWait({ name: "kept" });
  const [store] = fleet.services["state-store"];
  // A stop, unlike a kill, lets it clear from the outbox all that it takes for published.
  await store.restart();
  const subject = `dormouse.results.${addressOf("ledger", "unpublished")}`;
  await eventually(() => readResultsStream(fleet, subject)).toMatchObject([{ task_id, output: 1 }]);
});
