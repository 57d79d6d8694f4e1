/** The simulation is only worth its green if it reaches the hard cases and notices a broken rule. */

import { afterEach, expect, test, vi } from "vitest";
import { Liveness } from "../../libs/policy/liveness.ts";
import { Effects } from "../../libs/session/effects.ts";
import { Fold } from "../../libs/session/fold.ts";
import { Gate } from "../../libs/session/gate.ts";
import { Tasks } from "../../libs/session/tasks.ts";
import { FAULTS } from "./faults.ts";
import { Partition } from "./fleet/partition.ts";
import { simulate } from "./simulate.ts";
import { ModelStore } from "./store/model.ts";

const MOST_SEEDS = 300;

afterEach(() => vi.restoreAllMocks());

test("a seed always tells the same story, and another seed another", () => {
  expect(simulate(7).story).toEqual(simulate(7).story);
  expect(simulate(8).story).not.toEqual(simulate(7).story);
});

test("the seeds reach every fault and every hard case", () => {
  const unmet = new Set([
    ...Object.keys(FAULTS),
    ...["fenced", "lock with no node", "wake from a snapshot", "sandbox killed", "failed task", "result"],
    ...["unknown outcome", "refused on a closed route", "safe request repeated"],
    ...["restarted response", "dropped response", "inbox_full", "store_full", "idempotency_conflict"],
  ]);
  for (let seed = 1; seed <= MOST_SEEDS && unmet.size > 0; seed++) {
    for (const situation of simulate(seed).met) unmet.delete(situation);
  }
  expect([...unmet]).toEqual([]);
});

const openGate = (release) => release();
const loseState = function () {
  const rest = { requests: this.requests.entries, signals: [], schedules: [], tokens: 0 };
  return { position: this.position, state: [], inbox: [...this.inbox.values()], ...rest };
};

test.each([
  ["the store does not fence", ModelStore, "isLastLock", () => true, "G2: a superseded node committed"],
  ["the gate is open to effects", Gate, "hold", openGate, "G3: an effect started before its record was durable"],
  ["the gate is open to results", Gate, "hold", openGate, "G1: a result left that the journal does not have"],
  ["old tasks are not looked up", Tasks, "mayHaveEnded", () => false, "G1: a task was accepted twice"],
  ["cut requests are not settled", Effects, "recover", () => {}, "G4: an unsafe effect was sent twice"],
  ["cut responses are not settled", Effects, "recover", () => {}, "G4: a response was pieced together from two"],
  ["snapshots lose the state", Fold, "takeSnapshotIfDue", loseState, "G1: the stored session is not the sum"],
  ["gaps in the stream are ignored", Partition, "isGap", () => false, "G2: a task overtook one"],
  ["live nodes are evicted", Liveness, "isLost", () => true, "G4: outcome_unknown without the loss of a node"],
  ["lost nodes are not evicted", Liveness, "isLost", () => false, "G1: no progress"],
])("it notices when %s", (_, { prototype }, method, broken, breach) => {
  vi.spyOn(prototype, method).mockImplementation(broken);
  let report = "";
  let seed = 0;
  while (!report.includes(breach) && seed < MOST_SEEDS) {
    try {
      simulate(++seed);
    } catch (error) {
      report = error.message;
    }
  }
  expect(report).toContain(breach);
  expect(report).toContain(`SIMULATION_FROM=${seed} `);
});
