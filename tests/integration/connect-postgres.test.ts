import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startFleet, until } from "../support/fleet.ts";
import { startPostgres } from "../support/postgres.ts";
import { deployTurn } from "../support/turns.ts";

const PASSWORD = "a-password-for-this-test";
const BOOKKEEPER = join(import.meta.dirname, "agents/bookkeeper.ts");
const BACKEND = { sql: ["select pg_backend_pid() as pid"] };

let world;
let db;
const urlOf = (user) => `postgres://${user}:${PASSWORD}@127.0.0.1:${db.port}/postgres`;
beforeAll(async () => {
  [world, db] = await Promise.all([startFleet({ counts: { monitor: 0 } }), startPostgres(PASSWORD)]);
  await db.query("create table entries (name text); create table gates (name text)");
  await db.query(`create function pass(gate text) returns void language plpgsql as $$ begin
    while not exists (select from gates where name = gate) loop perform pg_sleep(0.02); end loop; end $$`);
  await world.client.setSecret("DATABASE_URL", urlOf("agent"));
});
afterAll(() => Promise.all([world?.stop(), db?.stop()]));

const deploy = (context) => deployTurn(world, context, BOOKKEEPER, { connect: [`127.0.0.1:${db.port}`] });
const insertAndHold = (name) => [`insert into entries values ('${name}')`, `select pass('${name}')`];
const countOf = async (name) => (await db.query("select from entries where name = $1", [name])).length;
const open = (name) => db.query("insert into gates values ($1)", [name]);
const held = (name) =>
  until(
    async () => (await db.query("select pid from pg_stat_activity where query = $1", [`select pass('${name}')`]))[0],
  );
const gone = ({ pid }) =>
  until(async () => (await db.query("select from pg_stat_activity where pid = $1", [pid])).length === 0);
const ended = ({ task_id }) => world.client.task(task_id, { wait: "30s" });

test.concurrent("a pool's connection serves many turns and sessions, and its errors fail none", async (context) => {
  const { name, session, sessionOf } = await deploy(context);
  const [first] = await session.run(BACKEND);
  expect(await sessionOf("other").run(BACKEND)).toEqual([first]);

  // The pool has no listener for errors, which would end an ordinary process.
  await db.query("select pg_terminate_backend($1)", [first.pid]);
  await until(() => world.logs.some(({ message, fields }) => fields?.agent === name && /administrator/.test(message)));
  expect(await session.run(BACKEND)).not.toEqual([first]);
  expect(world.sandboxPids(name)).toHaveLength(1);
});

test.concurrent("a step's own client moves megabytes, and is closed when the step ends", async (context) => {
  const { session } = await deploy(context);
  const text = "0123456789".repeat(300_000);
  const [row] = await session.run({ ownClient: "own", sql: [`select '${text}' as text, pg_backend_pid() as pid`] });
  expect(row.text === text).toBe(true);
  await gone(row);
  const failed = await session.sendAndWait({ ownClient: "own", sql: ["select from nowhere"] });
  expect(failed.error.message).toBe('relation "nowhere" does not exist');
});

test.concurrent("a step cut off with its sandbox is not run again, nor its name until resolved", async (context) => {
  const { session, killSandbox } = await deploy(context);
  const task = await session.send({ sql: insertAndHold("cut"), recover: true });
  await held("cut");
  await killSandbox();
  await until(async () => (await world.client.task(task.task_id)).status === "waiting");
  await open("cut");
  // So that the output comes from a replay.
  await session.hibernate();
  await session.signal("go");
  expect((await ended(task)).output).toEqual({
    first: "the outcome of step: sql is unknown: its node or sandbox was lost while it ran",
    retried: expect.stringContaining("ctx.resolve has not been called"),
    rows: [{ reopened: 1 }],
  });
  expect(await countOf("cut")).toBe(1);
});

test.concurrent("an idempotent step is run again", async (context) => {
  const { session, killSandbox } = await deploy(context);
  const task = await session.send({ sql: insertAndHold("again"), idempotent: true });
  await held("again");
  await killSandbox();
  await open("again");
  expect((await ended(task)).status).toBe("completed");
  expect(await countOf("again")).toBe(2);
});

test.concurrent("a cancel ends a pooled transaction, and spares a neighbour that uses the pool", async (context) => {
  const { session, sessionOf } = await deploy(context);
  const doomed = await session.send({ sql: ["begin", ...insertAndHold("doomed"), "commit"] });
  const spared = await sessionOf("other").send({ sql: insertAndHold("spared") });
  const [backend] = await Promise.all([held("doomed"), held("spared")]);
  expect((await world.client.cancel(doomed.task_id)).status).toBe("cancelled");
  await open("doomed");
  await until(
    async () =>
      (await db.query("select from pg_stat_activity where pid = $1 and state = 'active'", [backend.pid])).length === 0,
  );
  await open("spared");
  expect((await ended(spared)).status).toBe("completed");
  await gone(backend);
  expect(await countOf("doomed")).toBe(0);
  expect(await session.run(BACKEND)).toHaveLength(1);
});

test("a pool is made anew when its secret changes", async (context) => {
  const { session } = await deploy(context);
  const [before] = await session.run(BACKEND);
  await db.query(`create role successor login superuser password '${PASSWORD}'`);
  await world.client.setSecret("DATABASE_URL", urlOf("successor"));
  expect(await session.run({ sql: ["select current_user as name"] })).toEqual([{ name: "successor" }]);
  await gone(before);
});

test("a step cut off with its node has an unknown outcome", async (context) => {
  const { session } = await deploy(context);
  const task = await session.send({ sql: insertAndHold("lost") });
  await held("lost");
  world.fleet.services["pool-manager"][0].child.kill("SIGKILL");
  await Promise.all([world.fleet.add("pool-manager"), open("lost")]);
  expect((await ended(task)).error).toMatchObject({ code: "outcome_unknown", name: "OutcomeUnknownError" });
  expect(await countOf("lost")).toBe(1);
});
