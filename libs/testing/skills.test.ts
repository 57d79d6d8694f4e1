import { expect, it } from "vitest";
import { agentFile, worldOf } from "./test-agents.ts";

it("routes calls by skill to workers, within the agents that may be called", async (test) => {
  const work = async (ctx) => (await ctx.sleep("1m")) ?? ctx.sessionId;
  const helper = await agentFile(test, { name: "helper", skills: ["help"], workers: { max: 2 }, onTask: work });
  const hidden = await agentFile(test, { name: "hidden", skills: ["help", "hide"], onTask: work });
  const onTask = (ctx, skills) => ctx.map(skills, (skill) => ctx.call({ skill }, null).catch(({ code }) => code));
  const world = await worldOf(test, onTask, { settings: { calls: ["helper"] }, others: [helper, hidden] });
  const outputs = await world.session().run(["help", "help", "help", "hide", "other"]);
  expect(outputs).toEqual(["worker-1", "worker-2", "worker-1", "forbidden", "unknown_skill"]);
  expect(await world.skill("help").run(null)).toBe("worker-1");
  expect(await world.skill("help", "alice").run(null)).toBe("alice");
});
