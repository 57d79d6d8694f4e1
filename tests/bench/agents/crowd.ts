import { defineAgent } from "dormouse-agents";

const MESSAGE_BYTES = 200;

export default defineAgent({
  name: "crowd",
  keepAwake: ["pinned-0", "pinned-1", "pinned-2"],
  state: () => ({ messages: [] as { role: string; content: string }[] }),
  /** The text repeats, so that Redis holds far less than the node does. */
  onTask(ctx, bytes: number) {
    const { messages } = ctx.state;
    for (let added = 0; added < bytes; added += MESSAGE_BYTES)
      messages.push({ role: "user", content: String(messages.length).padEnd(MESSAGE_BYTES - 20, " and so on") });
    return messages.length * MESSAGE_BYTES;
  },
});
