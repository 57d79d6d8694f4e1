import { expect, test } from "vitest";
import { assignWorker } from "./workers.ts";

/** `a:awake:0:5` is the worker `a`, with its status, load and last activity. A capital names one that routing did not make. */
function staffOf(text, max, agent = "new", unseen = 0) {
  const workers = text
    .split(" ")
    .filter(Boolean)
    .map((word) => {
      const [address, status, load, activeAt = 0] = word.split(":");
      return {
        address,
        status,
        load: Number(load),
        activeAt: Number(activeAt),
        made: address !== address.toUpperCase(),
      };
    });
  return { agent, max, workers, unseen };
}

function assign(staffs, caller?) {
  const choice = assignWorker(staffs, caller, (agent) => agent);
  return choice && `${choice.worker.address} ${choice.reason}`;
}

test.each([
  ["awake and free before a more recent sleeper", "a:hibernated:0:9 b:awake:0:1", 9, "b awake"],
  ["the most recently active of the free", "a:awake:0:1 b:awake:0:5 c:awake:1:9", 9, "b awake"],
  ["hibernated before archived", "a:archived:0:9 b:hibernated:0:1 c:awake:1", 9, "b hibernated"],
  ["archived before a new one", "a:archived:0 b:awake:1", 9, "a archived"],
  ["a new one before a queue, or a sleeper that waits", "a:awake:1 b:hibernated:1", 3, "new new"],
  ["the least loaded at the maximum", "a:awake:3 b:awake:2 c:awake:4", 3, "b least_loaded"],
  ["never a faulty one, which frees its place", "a:faulty:0", 1, "new new"],
  ["named ones on top of the maximum", "A:awake:1", 1, "new new"],
  ["a queue rather than one beyond a lowered maximum", "b:awake:0 a:awake:2", 1, "a least_loaded"],
  ["nobody", "A:faulty:0", 0, undefined],
])("%s", (_, workers, max, expected) => expect(assign([staffOf(workers, max)])).toBe(expected));

test("a caller gets itself only if there is no other", () => {
  expect(assign([staffOf("a:awake:1 b:awake:7", 2)], "a")).toBe("b least_loaded");
  expect(assign([staffOf("a:awake:0", 2)], "a")).toBe("new new");
  expect(assign([staffOf("a:awake:1", 1)], "a")).toBe("a only_itself");
});

test("agents with one skill pool their workers, and the first with room makes a new one", () => {
  expect(assign([staffOf("a:awake:1", 5, "x"), staffOf("b:hibernated:0", 5, "y")])).toBe("b hibernated");
  expect(assign([staffOf("a:awake:1", 5, "x", 4), staffOf("b:awake:1", 5, "y")])).toBe("y new");
});

test("a burst spreads evenly", () => {
  const staff = staffOf("a:awake:0 b:hibernated:0", 4);
  for (let task = 0; task < 100; task++) assign([staff]);
  expect(staff.workers.map(({ load }) => load)).toEqual([25, 25, 25, 25]);
});
