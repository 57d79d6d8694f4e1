import { existsSync, readFileSync } from "node:fs";
import { resolve } from "node:path";

const FILE =
  process.env.CONVERSATIONS_FILE ?? resolve(import.meta.dirname, "../../../shared/data/airline-conversations.jsonl");

/** Why the recorded conversations cannot be replayed here, if they cannot. */
export const recordingsMissing = !existsSync(FILE) && `${FILE} is absent: set CONVERSATIONS_FILE to the recordings`;

/** Every recording stops where a reply is due. This one is added, so that its last turn can end. */
const LAST_REPLY = { role: "assistant", content: "The recording ends here." };

/** A turn is a user's message, as a task's input, and the reply that ends it. The first brings the system prompt. */
function turnsOf([system, ...messages]) {
  const turns = [];
  for (const { role, content } of messages) {
    if (role === "user")
      turns.push({ input: { user: content, ...(turns.length === 0 && { system: system.content }) } });
    else turns.at(-1).reply = content;
  }
  return turns;
}

/** Each is `{ id, messages, turns }`, from one line of `{ id, messages }` in OpenAI's message format. */
export function readConversations() {
  return readFileSync(FILE, "utf8")
    .trimEnd()
    .split("\n")
    .map((line) => {
      const { id, messages: recorded } = JSON.parse(line);
      const messages = [...recorded, LAST_REPLY];
      return { id, messages, turns: turnsOf(messages) };
    });
}
