import { expect, onTestFinished, test } from "vitest";
import { readConversations, recordingsMissing } from "../support/conversation-recordings.ts";
import {
  conversationAgentSource,
  eventsOf,
  playAll,
  playWithHibernation,
  wakesBetweenTurns,
} from "../support/conversation-replay.ts";
import { startRecordingServer } from "../support/conversation-server.ts";
import { startFleet } from "../support/fleet.ts";

test("recorded conversations replay, 64 at once, hibernating between turns", { timeout: 240_000 }, async ({ skip }) => {
  skip(Boolean(recordingsMissing), recordingsMissing);
  const conversations = readConversations();
  const server = await startRecordingServer(conversations);
  onTestFinished(server.stop);
  const { client, deploy, stop } = await startFleet();
  onTestFinished(stop);
  await deploy(conversationAgentSource("support", server.origin));

  await playAll(conversations, async (conversation) => {
    const { id, messages, turns } = conversation;
    const session = client.agent("support").session(id);
    const tasks = await playWithHibernation(client, session, conversation);
    expect(tasks.map(({ output, error }) => error ?? output)).toEqual(turns.map(({ reply }) => reply));
    expect((await session.get()).state).toEqual({ messages, unknownOutcomes: [] });
    expect(wakesBetweenTurns(await eventsOf(session))).toBe(turns.length - 1);
  });

  const count = (role) => conversations.flatMap(({ messages }) => messages).filter((it) => it.role === role).length;
  expect(server.counts()).toEqual({
    completions: { calls: count("assistant"), repeats: 0 },
    tools: { calls: count("tool"), repeats: 0 },
    mismatches: [],
  });
});
