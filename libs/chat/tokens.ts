import type { ChatMessage } from "../sdk/chat.ts";
import { textOf } from "./text.ts";

export const BYTES_PER_TOKEN = 4;
const TOKENS_PER_MESSAGE = 4;
/** An image, a sound or a file: its size in base64 says little about its cost. */
const TOKENS_PER_ATTACHMENT = 1000;

const attachmentsOf = ({ content }: ChatMessage): { type?: string }[] =>
  Array.isArray(content) ? content.filter((part) => part?.text === undefined) : [];

/** A message as a line of a transcript. */
export function transcribe(message: ChatMessage): string {
  const attachments = attachmentsOf(message).map((part) => `[${part?.type}]`);
  const calls = message.tool_calls?.map((call) => `[calls ${call.function?.name} ${call.function?.arguments}]`) ?? [];
  return [`${message.role}:`, textOf(message.content), ...attachments, ...calls].filter(Boolean).join(" ");
}

/** An estimate, since each model has a tokeniser of its own. */
export function tokensOf(messages: ChatMessage[]): number {
  let tokens = 0;
  for (const message of messages) {
    tokens += Buffer.byteLength(transcribe(message) + textOf(message.reasoning_content)) / BYTES_PER_TOKEN;
    tokens += TOKENS_PER_MESSAGE + attachmentsOf(message).length * TOKENS_PER_ATTACHMENT;
  }
  return tokens;
}
