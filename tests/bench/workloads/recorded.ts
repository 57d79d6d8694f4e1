import { readConversations, recordingsMissing } from "../../support/conversation-recordings.ts";
import { startRecordingServer } from "../../support/conversation-server.ts";
import { STAND_IN_PORT } from "../support.ts";
import { measureSteady } from "./steady-load.ts";
import type { Figure, Workload } from "./workload.ts";

const SESSIONS = 64;

export const recordedConversations: Workload = async (system, scale) => {
  if (recordingsMissing) {
    console.log(`W8 is left out: ${recordingsMissing}`);
    return [];
  }
  const conversations = readConversations();
  const calls = conversations.flatMap(({ messages }) => messages).flatMap(({ tool_calls }) => tool_calls ?? []);
  const toolNames = [...new Set<string>(calls.map((call) => call.function.name))];
  const server = await startRecordingServer(conversations, { port: STAND_IN_PORT, allowRewording: true });
  const figures: Figure[] = [];
  try {
    for (const [library, prepare] of Object.entries(system.support)) {
      const send = await prepare();
      let begun = 0;
      // A lane that ends a conversation begins the next in a new session, so that 64 are always under way.
      async function* play(): AsyncGenerator<void> {
        for (;;) {
          const { id, turns } = conversations[begun % conversations.length];
          const session = `${id}/${library}-${begun++}`;
          for (const { input, reply } of turns) {
            const output = await send(session, input.system ? { ...input, toolNames } : input);
            if (output !== reply) throw new Error(`${session} replied ${JSON.stringify(output)}, not as recorded`);
            yield;
          }
        }
      }
      const lanes = Array.from({ length: SESSIONS }, play);
      const load = { name: `W8 conversations, ${library}`, targets: { restate: 2 }, sessions: SESSIONS };
      figures.push(await measureSteady(system, scale, load, (lane) => lanes[lane].next()));
    }
    const { completions, tools, mismatches } = server.counts();
    if (completions.repeats + tools.repeats + mismatches.length > 0)
      throw new Error(`calls were repeated or not as recorded: ${JSON.stringify(server.counts())}`);
    return figures;
  } finally {
    await server.stop();
  }
};
