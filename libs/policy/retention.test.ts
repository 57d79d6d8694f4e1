import { describe, expect, test } from "vitest";
import { expiryKey } from "../protocol/expiry.ts";
import { freshTaskKey, TASK_KEY } from "../protocol/task-key.ts";
import { fateOf, isActivity, NEVER, planFiles, reviewsFor } from "./retention.ts";

// Times are in hours.
const at = (now) => ({ now, everyMs: 1, graceMs: 24 });
const MONTH = { retention: { deleteAfterMs: 720 } };
const WEEK = { retention: { deleteArtifactsAfterMs: 168 } };
const quiet = { sessionId: "s", activeAt: 100, updatedAt: 100, unfinished: 0, hasSchedule: false };

describe("a session last active at 100", () => {
  const kept = (reason?, againAt?) => ({ erase: false, reason, againAt });
  const erased = { erase: true, reason: "idle" };

  test.each([
    ["stays until its time", MONTH, {}, 819, kept()],
    ["goes at its time", MONTH, {}, 820, erased],
    ["stays for ever with no retention", {}, {}, 1e9, kept()],
    ["stays for ever when only artifacts expire", WEEK, { updatedAt: 500 }, 1e9, kept()],
    ["is looked at again on time after upkeep", MONTH, { updatedAt: 500 }, 501, kept(undefined, 820)],
    ["goes although it was just prewarmed", MONTH, { updatedAt: 820 }, 820, erased],
    ["stays while a task is unfinished", MONTH, { unfinished: 1 }, 900, kept("unfinished_tasks")],
    ["stays while it has a schedule", MONTH, { hasSchedule: true }, 900, kept("schedule")],
    ["stays while it is faulty", MONTH, { fault: "unreadable" }, 900, kept("faulty")],
    ["stays when all are pinned", { ...MONTH, keepAwake: true }, {}, 900, kept("keep_awake")],
    ["stays when it is pinned", { ...MONTH, keepAwake: ["s"] }, {}, 900, kept("keep_awake")],
    ["goes when another is pinned", { ...MONTH, keepAwake: ["t"] }, {}, 900, erased],
  ])("%s", (_, rules, session, now, fate) => expect(fateOf(rules, { ...quiet, ...session }, at(now))).toEqual(fate));

  /** The hours, of hourly walks from `first` on, at which it is read. */
  function readings(rules, session, kind, first = 50, last = 1000) {
    const hours = Array.from({ length: last - first }, (_, index) => first + index + 0.5);
    const wants = (now) => reviewsFor(rules, { ...quiet, ...session }, now < first + 1 ? 0 : now - 1, at(now))[kind];
    return hours.filter((now) => now > 100 && wants(now)).map(Math.floor);
  }

  test("is read after it changed, and from when it is due until it is gone", () =>
    expect(readings(MONTH, {}, "idleness", 50, 822)).toEqual([100, 820, 821]));
  test("is read only once more if it must stay", () =>
    expect(readings(MONTH, { hasSchedule: true }, "idleness")).toEqual([100, 820]));
  test("is read for artifacts when the rule is new", () => expect(readings(WEEK, {}, "files", 300)).toEqual([300]));
  test("is read for artifacts after a change only if they may expire before its packs' review", () => {
    expect(readings(WEEK, {}, "files")).toEqual([]);
    expect(readings({ retention: { deleteArtifactsAfterMs: 5 } }, {}, "files")).toEqual([100]);
  });
});

test("tasks and signals are activity, and upkeep is not", () => {
  const types = ["accepted", "ended", "signalled", "woke", "hibernated", "scheduled", "filed"];
  const active = (key) => types.filter((type) => isActivity({ type, key }));
  expect(active(freshTaskKey())).toEqual(["accepted", "ended", "signalled"]);
  expect(expiryKey(Date.now())).toMatch(TASK_KEY);
  expect(active(expiryKey(Date.now()))).toEqual([]);
});

describe("an artifact made at 100, one of whose packs a file uses too", () => {
  const expiries = [{ at: 270, before: 102 }];
  const all = ["shared", "own"];

  test.each([
    ["stays until its time", WEEK, true, [], 268, all, undefined, 269],
    ["leaves the manifest before its bytes go", WEEK, true, [], 270, all, { before: 102, paths: ["a"] }, NEVER],
    ["keeps its bytes for a grace after that", WEEK, false, expiries, 293, all, undefined, 294],
    ["then loses its own", WEEK, false, expiries, 294, ["shared"], undefined, NEVER],
    ["expires anew if a rewind brought it back", WEEK, true, expiries, 400, all, { before: 232, paths: ["a"] }, NEVER],
    ["expires also if the agent removed it", WEEK, false, [], 270, all, { before: 102, paths: [] }, NEVER],
    ["stays for a rewind with no retention", {}, false, [], 1e9, all, undefined, NEVER],
    ["outlives the expiry of older ones", WEEK, false, [{ at: 150, before: 100 }], 200, all, undefined, 269],
  ])("%s", (_, rules, inManifest, past, now, kept, expire, againAt) => {
    const artifacts = [{ path: "a", madeAt: 100, packs: all, inManifest }];
    const plan = planFiles(rules, { named: new Set(["shared"]), artifacts, expiries: past }, at(now));
    expect(plan).toEqual({ kept: new Set(kept), expire, againAt });
  });
});
