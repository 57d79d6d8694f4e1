import { fileURLToPath } from "node:url";

const AT_ONCE = 64;
const AGENT_FILE = fileURLToPath(new URL("./conversation-agent.ts", import.meta.url));

/** The source of an agent that talks to the recording server at `origin`. */
export const conversationAgentSource = (name, origin) => `
  import { conversationAgent } from ${JSON.stringify(AGENT_FILE)};
  export default conversationAgent(${JSON.stringify(name)}, ${JSON.stringify(origin)});`;

/** Runs `play(conversation, index)` for each conversation, 64 at once, and gives the results in their order. */
export async function playAll(conversations, play) {
  const results = [];
  const queue = conversations.entries();
  const lane = async () => {
    for (const [index, conversation] of queue) results[index] = await play(conversation, index);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, lane));
  return results;
}

/** Asks by id and never sends again, so a task that was accepted and then lost is an error. */
export async function endOfTask(client, { task_id }) {
  for (;;) {
    const task = await client.task(task_id, { wait: "30s" });
    if (task.status === "completed" || task.status === "failed") return task;
  }
}

/** Sends each turn once the one before has ended and the session is asleep. Gives the ended tasks. */
export async function playWithHibernation(client, session, { turns }) {
  const tasks = [];
  for (const { input } of turns) {
    tasks.push(await endOfTask(client, await session.send(input)));
    await session.hibernate();
  }
  return tasks;
}

/** Every event of a hibernated session. */
export async function eventsOf(session) {
  const { last_event_id } = await session.get();
  const events = [];
  for await (const event of session.events()) {
    events.push(event);
    if (event.id === last_event_id) return events;
  }
}

/** How many turns found the session hibernated on request since the turn before. */
export function wakesBetweenTurns(events) {
  const marks = events.map(({ type, data }) =>
    type === "task.running" ? "T" : type === "session.hibernated" && data.reason === "request" ? "h" : "",
  );
  return marks.join("").match(/hT/g)?.length ?? 0;
}
