import { expect, test } from "vitest";
import { endOf, pack, unpackEntry } from "../../../libs/journal/packing.ts";
import { Random } from "../random.ts";
import { archiving, modelBench, redisBenches } from "./benches.ts";
import { lockRequest, taskRecord } from "./writer.ts";

const PARTITIONS = 2;
const ADDRESSES = ["acme.support.czE", "acme.support.czI", "acme.support.czM"];
const NODES = ["a", "b"];
const KEYS = ["w", "x", "y", "z"];
const redisBench = redisBenches();

/** Operations that are mostly what a holder would send, and sometimes late, repeated or wrong. */
function* operations(random: Random) {
  const writers = [];
  const sent = [];
  for (let attempts = 1; ; ) {
    const address = random.pick(ADDRESSES);
    const node = random.pick(NODES);
    const partition = random.below(PARTITIONS);
    const keys = KEYS.filter(() => random.percent(40));
    const roll = random.below(100);
    if (roll < 20 || writers.length === 0) {
      const attempt = Math.max(1, ++attempts - random.pick([0, 0, 0, 4]));
      const request = lockRequest(node, attempt, { address, keys, create: random.percent(80) });
      sent.push(["lock", request]);
      const { epoch, head } = yield sent.at(-1);
      if (epoch) writers.push({ fence: { address, epoch, node, attempt }, head, first: true });
    } else if (roll < 55) {
      const writer = random.pick(writers.slice(-3));
      const after = Math.max(0, writer.head + (random.percent(10) ? random.pick([-1, 1]) : 0));
      const records = keys.map((key) => taskRecord(random.pick(["accepted", "started", "ended"]), key));
      if (random.percent(20))
        records.push({ type: "spent", usage: { model: "m", input: random.below(99), output: 1 } });
      const data = random.pick([Buffer.from(`at ${after}`), { id: `blob${after}`, size: 7 }]);
      if ("id" in data)
        yield ["putChunk", { owner: writer.fence.address, id: data.id, index: 0, data: Buffer.alloc(7) }];
      const request = {
        ...writer.fence,
        entry: pack({ after, at: 0, records }),
        snapshot: random.percent(20) ? { position: after + random.below(records.length + 1), data } : undefined,
        unfinished: random.below(2),
        asleep: random.percent(30) || undefined,
        // Unchanged, never, long ago, or far ahead.
        wakeAt: random.pick([undefined, undefined, 0, 1 + random.below(9), 2 ** 46]),
        newestStamp: random.below(2 ** 32) * 2 ** 16 - 1,
        first: writer.first,
        release: random.percent(20) || undefined,
      };
      sent.push(["commit", request]);
      const outcome = yield sent.at(-1);
      if (outcome === "committed") Object.assign(writer, { head: after + records.length, first: undefined });
    } else if (roll < 70) yield random.pick(sent.slice(-5));
    else {
      yield random.pick([
        ["lookUp", { address, keys }],
        ["read", { address, after: random.below(8) }],
        ["survey", { partition }],
        ["evict", { partition, node, lease: 1 + random.below(2) }],
        ["setLease", partition, 1 + random.below(2)],
        ["erase", address],
        ["tenantTokens", "acme"],
        ["mergeAll"],
        ["archiveAll"],
      ]);
    }
  }
}

/** How many entries one answer has is up to the store. */
async function readToHead(store, address, { head, entries }) {
  const after = entries.length > 0 ? endOf(unpackEntry(entries.at(-1))) : head;
  if (after >= head) return;
  const more = await store.read({ address, after });
  await readToHead(store, address, more);
  entries.push(...more.entries);
}

async function answerOf(bench, [name, ...args]) {
  const answer = await (name in bench ? bench : bench.store)[name](...args);
  if (answer?.head > 0) await readToHead(bench.store, args[0].address, answer);
  if (name !== "survey") return answer;
  // Each store would give these again by its own clock.
  for (const address of answer.due) await bench.setWakeAt(address, 2 ** 46);
  return { holders: answer.holders.sort(), unplaced: answer.unplaced.sort(), due: answer.due.sort() };
}

test.each([
  ["the Lua scripts", (bench) => bench],
  ["the scripts when they archive before each call", archiving],
])("random operations get the same answers from the model and %s", async (_, wrap) => {
  const met = new Set();
  for (let seed = 1; seed <= Number(process.env.STORE_SEEDS ?? 10); seed++) {
    const [model, real] = [modelBench(PARTITIONS), wrap(await redisBench(PARTITIONS))];
    const source = operations(new Random(seed));
    for (let step = 0, expected: unknown; step < 170; step++) {
      const operation = source.next(expected).value;
      expected = await answerOf(model, operation);
      expect(await answerOf(real, operation), `seed ${seed}, step ${step}: ${operation[0]}`).toEqual(expected);
      if (expected?.due?.length > 0) met.add("someDue");
      if (operation[0] === "tenantTokens" && expected > 0) met.add("someTokens");
      if (operation[0] === "mergeAll" && (await real.redis.keys("*:segments:*")).length > 0) met.add("someMerged");
      if (real.moves.length > 0) met.add("someRestored");
      for (const word of JSON.stringify(expected)?.match(/[a-z]+/gi) ?? []) met.add(word);
    }
  }
  const outcomes = ["committed", "fenced", "heldBy", "absent", "stale", "snapshot", "deleted", "erased", "busy"];
  expect([...met]).toEqual(
    expect.arrayContaining([...outcomes, "someDue", "someTokens", "someMerged", "someRestored"]),
  );
});
