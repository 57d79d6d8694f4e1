import type { ChatMessage } from "../sdk/chat.ts";

const NO_RESULT = "Error: no result of this call was recorded. It may or may not have happened.";

export const toolMessage = (id: string, content: string): ChatMessage => ({ role: "tool", tool_call_id: id, content });

/** Unlike `splice`, it takes any number of messages. */
export function replaceAll(messages: ChatMessage[], replacement: ChatMessage[]): void {
  messages.length = 0;
  for (const message of replacement) messages.push(message);
}

/**
 * Gives each tool call one result, straight after its message, and drops results that have no call. Ids repeat within
 * a history, so a result can only belong to the last message that made calls.
 */
export function repair(messages: ChatMessage[]): void {
  const groups: { messages: ChatMessage[]; unanswered: string[] }[] = [];
  let calling: (typeof groups)[number] | undefined;
  for (const message of messages) {
    if (message.role !== "tool") {
      const group = { messages: [message], unanswered: message.tool_calls?.map(({ id }) => id) ?? [] };
      groups.push(group);
      if (group.unanswered.length > 0) calling = group;
      continue;
    }
    const position = calling?.unanswered.indexOf(message.tool_call_id ?? "") ?? -1;
    if (position < 0) continue;
    calling?.unanswered.splice(position, 1);
    calling?.messages.push(message);
  }
  replaceAll(
    messages,
    groups.flatMap((group) => [...group.messages, ...group.unanswered.map((id) => toolMessage(id, NO_RESULT))]),
  );
}
