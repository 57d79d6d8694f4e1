/** Archiving, waking, deleting and making anew, all at once, while state-stores and Redis are killed. */

import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { Random } from "../simulation/random.ts";
import { until } from "../support/fleet.ts";
import { S3_SERVERS, startTierFleet } from "../support/tier-fleet.ts";

const SEED = Number(process.env.TIERS_SEED ?? 1);
const KILLS = Number(process.env.TIERS_KILLS ?? 4);
const SESSIONS = 12;
const PATIENCE_MS = 100_000;

/** Asks until the answer is one that an outage does not explain. */
const answerTo = (ask) =>
  until(
    async () => {
      const answer = await ask();
      return ![202, 503].includes(answer.status) && answer;
    },
    "an answer",
    PATIENCE_MS,
  );

/** One session's only client, which knows what each answer must be. */
function clientOf(world, id, random) {
  const session = world.sessionOf(id);
  const [kept, deleted] = [[], []];
  const send = (task) => answerTo(() => session.send(task, task.note, "5s"));
  const notes = () => kept.map(({ note }) => note);
  const moves = {
    async add() {
      const task = { note: `note ${kept.length + deleted.length}`, bytes: random.pick([0, 0, 20_000, 600_000]) };
      kept.push(task);
      expect((await send(task)).body.output, id).toEqual(notes());
    },
    async repeat() {
      const index = random.below(kept.length + deleted.length);
      const task = [...kept, ...deleted][index];
      const { status, body } = await send(task);
      expect([status, body.output], id).toEqual(
        index < kept.length ? [200, notes().slice(0, index + 1)] : [410, undefined],
      );
      // A repeat wakes it for no turn, so nothing else lets it go.
      await answerTo(() => world.request("POST", `${session.path}/hibernate?wait=5s`, {}));
    },
    async read() {
      const { status, body } = await answerTo(() => world.request("GET", session.path));
      expect([status, body.state?.notes], id).toEqual(kept.length > 0 ? [200, notes()] : [404, undefined]);
    },
    async erase() {
      expect((await answerTo(() => world.request("DELETE", session.path))).status, id).toBe(204);
      deleted.push(...kept.splice(0));
    },
  };
  return { session, moves, exists: () => kept.length > 0 };
}

test.each(S3_SERVERS.filter(({ skipReason }) => !skipReason))(
  `on $title nothing is lost or revived, with seed ${SEED}`,
  async ({ startS3 }) => {
    const world = await startTierFleet(startS3, {}, { "state-store": 2 });
    let racing = true;
    try {
      const clients = Array.from({ length: SESSIONS }, (_, n) =>
        clientOf(world, `racer-${n}-`, new Random(SEED * 100 + n)),
      );
      const count = (type) =>
        clients.flatMap(({ session }) => session.moves()).filter((move) => move.startsWith(type)).length;
      const race = async ({ moves }, n) => {
        const random = new Random(SEED * 1000 + n);
        await moves.add();
        while (racing) {
          // About as long as the archiver takes to come.
          await sleep(random.below(1600));
          await random.pick([moves.add, moves.add, moves.add, moves.repeat, moves.read, moves.erase])();
        }
      };
      const kill = async () => {
        const random = new Random(SEED);
        for (let kills = 0; kills < KILLS; kills++) {
          const before = count("session.unarchived");
          await until(() => !racing || count("session.unarchived") > before, "a restore", PATIENCE_MS);
          await sleep(random.below(700));
          const victim = kills % 2 ? world.fleet.redis : random.pick(world.fleet.services["state-store"]);
          victim.child.kill("SIGKILL");
          await victim.child.exited;
          await victim.restart();
        }
      };
      const finish = (work) => work.finally(() => (racing = false));
      await Promise.all([kill(), ...clients.map(race)].map(finish));

      await Promise.all(
        clients.map(async ({ session, moves, exists }) => {
          if (exists()) await session.archived();
          await moves.read();
          await moves.repeat();
          await moves.add();
          await moves.erase();
          await until(async () => (await session.objects()).length === 0, "every object to go", PATIENCE_MS);
          await moves.read();
        }),
      );
      expect(world.logs.filter(({ name, level }) => name === "state-store" && level === "error")).toEqual([]);
    } finally {
      racing = false;
      await world.stop();
    }
  },
  300_000,
);
