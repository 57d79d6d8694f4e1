import { hash } from "node:crypto";
import { eventsTo } from "../support/backups.ts";

const LONG = 200;

/** Long text stands as its hash, which keeps the expectations small. */
const abridged = (value) =>
  JSON.parse(JSON.stringify(value), (_, it) =>
    typeof it === "string" && it.length > LONG ? `sha256:${hash("sha256", it)}` : it,
  );

/** All that a user can read of a session without waking it, up to this event. */
export async function observe(client, agent, id, { lastEventId, hasFiles }) {
  const session = client.agent(agent).session(id);
  const { state, tokens, schedules, created_at, unfinished_tasks } = await session.get();
  const events = await eventsTo(session, lastEventId);
  const taskIds = [...new Set(events.flatMap(({ task_id }) => task_id ?? []))];
  const tasks = await Promise.all(taskIds.map((task) => client.task(task)));
  const files = {};
  for (const { kind, path } of hasFiles ? (await session.files.list("", { recursive: true })).items : [])
    if (kind === "file") files[path] = await (await session.files.read(path)).text();
  return abridged({ state, tokens, schedules, created_at, unfinished_tasks, events, tasks, files });
}
