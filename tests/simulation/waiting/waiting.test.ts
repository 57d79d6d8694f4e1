import { afterEach, expect, test, vi } from "vitest";
import { Calls } from "../../../libs/session/calls.ts";
import { Signals } from "../../../libs/session/signals.ts";
import { simulateWaiting } from "./simulate.ts";

const FROM = Number(process.env.SIMULATION_FROM ?? 1);
const SEEDS = Number(process.env.SIMULATION_SEEDS ?? 200);
const seeds = Array.from({ length: SEEDS }, (_, index) => FROM + index);

afterEach(() => vi.restoreAllMocks());

test("no signal is lost or given twice, no wait is stranded, and no long tool is started again", () => {
  const met = seeds.flatMap((seed) => [...simulateWaiting(seed).met]);
  const hardCases = ["suspended", "timed_out", "cancelled", "call_cycle", "forbidden", "a tool that runs for minutes"];
  expect(hardCases.filter((situation) => !met.includes(situation))).toEqual([]);
});

test.each([
  ["signals are not used up", Signals, "remove", "given twice"],
  ["signals are not kept", Signals, "add", "was lost"],
  ["cycles are not looked for", Calls, "probe", "stranded"],
])("it notices when %s", (_, { prototype }, method, breach) => {
  vi.spyOn(prototype, method).mockImplementation(() => {});
  expect(() => seeds.forEach(simulateWaiting)).toThrow(breach);
});
