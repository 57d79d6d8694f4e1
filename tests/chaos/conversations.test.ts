import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { STREAMS } from "../../libs/protocol/subjects.ts";
import { readConversations, recordingsMissing } from "../support/conversation-recordings.ts";
import {
  conversationAgentSource,
  endOfTask,
  eventsOf,
  playAll,
  playWithHibernation,
  wakesBetweenTurns,
} from "../support/conversation-replay.ts";
import { startRecordingServer } from "../support/conversation-server.ts";
import { startFleet, until } from "../support/fleet.ts";
import { startKiller } from "./killer.ts";
import { readResultsStream, withNats } from "./nats.ts";

const SEED = Number(process.env.CHAOS_SEED ?? 1);
const ALL_BUT_NODES = ["sandbox", "gateway", "scheduler", "state-store", "monitor", "redis", "nats"];
const OPTIONS = { timeout: 300_000 };

let running: Awaited<ReturnType<typeof startFleet>>;
beforeAll(async () => {
  if (!recordingsMissing) running = await startFleet();
});
afterAll(() => running?.stop());

/** Sends each turn as soon as the one before is accepted, so that only the fleet keeps them in order. */
async function playAhead(client, session, { turns }) {
  const receipts = [];
  for (const { input } of turns) receipts.push(await session.send(input));
  const tasks = [];
  for (const receipt of receipts) tasks.push(await endOfTask(client, receipt));
  await session.hibernate();
  return tasks;
}

/** Checks all that must hold whatever is killed, and gives what depends on it. */
async function replayWhileKilling(agent, victims) {
  const { fleet, client, deploy, logs } = running;
  const conversations = readConversations();
  const killer = startKiller(running, agent, victims, SEED);
  const server = await startRecordingServer(conversations, killer);
  onTestFinished(server.stop);
  await deploy(conversationAgentSource(agent, server.origin));
  // With a consumer, the stream also gets the results that callers waited for.
  await withNats(fleet, ({ consumers }) => consumers.add(STREAMS.results, { durable_name: agent, ack_policy: "none" }));

  const played = await playAll(conversations, async (conversation, index) => {
    const { id, messages, turns } = conversation;
    const session = client.agent(agent).session(id);
    const hibernates = index % 2 === 0;
    const tasks = await (hibernates ? playWithHibernation : playAhead)(client, session, conversation);
    expect(tasks.map(({ output, error }) => error ?? output)).toEqual(turns.map(({ reply }) => reply));
    const { state } = await session.get();
    expect(state.messages).toEqual(messages);
    const events = await eventsOf(session);
    for (const wanted of ["task.queued", "task.running", "task.completed"]) {
      const ids = events.filter(({ type }) => type === wanted).map(({ task_id }) => task_id);
      expect(ids, wanted).toEqual(tasks.map(({ task_id }) => task_id));
    }
    // The loss of its node puts a session to sleep without a record.
    if (hibernates && !victims.includes("pool-manager")) expect(wakesBetweenTurns(events)).toBe(turns.length - 1);
    return { tasks, unknownOutcomes: state.unknownOutcomes };
  });

  expect(killer.killed.toSorted()).toEqual(victims.toSorted());
  const { completions, tools, mismatches } = server.counts();
  const toolResults = conversations.flatMap(({ messages }) => messages).filter(({ role }) => role === "tool");
  expect(mismatches).toEqual([]);
  expect(tools).toEqual({ calls: toolResults.length, repeats: 0 });

  const tasks = played.flatMap((it) => it.tasks);
  const outputsOf = (bodies) => new Map(bodies.map(({ task_id, output }) => [task_id, output]));
  const results = await until(async () => {
    const bodies = await readResultsStream(fleet, `dormouse.results.default.${agent}.>`);
    return outputsOf(bodies).size >= tasks.length && bodies;
  }, "every result to reach the stream");
  expect(outputsOf(results)).toEqual(outputsOf(tasks));
  expect(logs.filter(({ level }) => level === "error" || level === "fatal")).toEqual([]);

  const unknownOutcomes = played.flatMap((it) => it.unknownOutcomes);
  console.log(
    `seed ${SEED}, killed ${killer.killed.join(", ")}: ${tasks.length} tasks, ${results.length} results, ` +
      `${tools.calls} tool calls, ${completions.calls} model calls and ${completions.repeats} repeats of them, ` +
      `${unknownOutcomes.length} unknown outcomes (${unknownOutcomes.filter((it) => it === "happened").length} had happened)`,
  );
  return { unknownOutcomes, completions };
}

test("while all but the node is killed, no call repeats and no outcome is unknown", OPTIONS, async ({ skip }) => {
  skip(Boolean(recordingsMissing), recordingsMissing);
  const { unknownOutcomes, completions } = await replayWhileKilling("steady-node", [...ALL_BUT_NODES, "sandbox"]);
  expect(unknownOutcomes).toEqual([]);
  expect(completions.repeats).toBe(0);
});

test("while the node is killed too, the agent resolves each unknown outcome", OPTIONS, async ({ skip }) => {
  skip(Boolean(recordingsMissing), recordingsMissing);
  const victims = [...ALL_BUT_NODES, "pool-manager", "pool-manager"];
  const { unknownOutcomes } = await replayWhileKilling("lost-node", victims);
  // Each kill of the node cuts off at least the POST that set it off.
  expect(unknownOutcomes.filter((it) => it === "happened").length).toBeGreaterThanOrEqual(2);
});
