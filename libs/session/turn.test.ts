import { expect, test } from "vitest";
import { recovered, running, ScriptedSession, task } from "../../tests/support/scripted-session.ts";

/** Kills the turn's sandbox for each cause, and gives what came of each. */
function deaths(...causes) {
  const session = running();
  return causes.map((cause) => {
    session.handle({ type: "sandbox-died", death: { cause, error: { message: cause } } }).commit();
    const [retry] = session.take("find-sandbox");
    if (!retry) return `failed of ${session.recorded("ended")[0].error.message}`;
    session.sandboxReady();
    return retry.alone ? "alone" : "in company";
  });
}

test.each(["memory", "blocked"])("a death of %s is tried alone, and only there fails the turn", (cause) => {
  expect(deaths(cause, cause)).toEqual(["alone", `failed of ${cause}`]);
});

test("a crash is retried in company once, and then alone until the third", () => {
  expect(deaths(...Array(5).fill("crash"))).toEqual(["in company", "alone", "alone", "alone", "failed of crash"]);
});

test("a dead sandbox is not listened to", () => {
  const session = running().handle({ type: "sandbox-died", death: { cause: "crash" } });
  session.say({ type: "end" }).commit();
  expect(session.recorded("ended")).toEqual([]);
});

test("a turn that has begun stays on its version, and is started once", () => {
  const next = new ScriptedSession({ journal: running().journal });
  next.dispatch([]);
  expect(next.take("find-sandbox")).toMatchObject([{ version: "v1" }]);
  next.sandboxReady().commit();
  expect(next.recorded("started")).toHaveLength(1);
});

test("a drain lets the turn end; a drain now leaves it for the next node", () => {
  const session = running().handle({ type: "drain" });
  expect(session.commit()).toEqual([]);
  expect(session.handle({ type: "drain", now: true }).commit()).toMatchObject([{ release: true, unfinished: 1 }]);
  expect(recovered(session).take("run")).toHaveLength(1);
});

test("a drain hands on a turn that is still waiting for its sandbox", () => {
  const session = new ScriptedSession();
  session.dispatch([task("a")]);
  session.handle({ type: "drain" }).sandboxReady();
  expect(session.take("run")).toEqual([]);
  expect(session.commit()).toMatchObject([{ release: true, unfinished: 1 }]);
});

const step = (size) => ({ type: "stepped", step: "step#1", data: Buffer.alloc(size) });

test.each([
  ["valueBytes", 10, [step(11)]],
  ["turnEffects", 2, [step(1), step(1), step(1)]],
  ["turnBytes", 1000, [step(600), step(600)]],
  ["stateBytes", 10, [{ type: "end", change: Buffer.alloc(100) }]],
])("a sandbox that ignores limits.%s fails its task", (name, limit, messages) => {
  const session = running({ limits: { [name]: limit } });
  for (const message of messages) session.say(message);
  session.commit();
  expect(session.recorded("ended")[0].error.message).toContain(`limits.${name} (${limit})`);
  expect(session.take("leave-sandbox")).toMatchObject([{ abandoned: true }]);
});
