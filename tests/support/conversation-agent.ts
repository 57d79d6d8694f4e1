import { defineAgent, OutcomeUnknownError } from "dormouse-agents";
import OpenAI from "openai";

/** A support agent as anyone would write it, whose model and tools are at `origin`. */
export function conversationAgent(name, origin) {
  const { host } = new URL(origin);

  async function runTool(ctx, call) {
    const which = { session: ctx.sessionId, position: ctx.state.messages.length };
    try {
      const response = await fetch(`${origin}/tools`, { method: "POST", body: JSON.stringify({ ...which, call }) });
      return await response.json();
    } catch (error) {
      if (!(error instanceof OutcomeUnknownError)) throw error;
      const outcome = await (await fetch(`${origin}/tools?${new URLSearchParams(which)}`)).json();
      ctx.state.unknownOutcomes.push(outcome ? "happened" : "did not happen");
      ctx.resolve(error);
      return outcome ?? runTool(ctx, call);
    }
  }

  return defineAgent({
    name,
    state: () => ({ messages: [], unknownOutcomes: [] }),
    egress: [host],
    idempotent: [`POST ${host}/v1/chat/completions`],
    async onTask(ctx, { system, user }) {
      const openai = new OpenAI({ baseURL: `${origin}/v1`, apiKey: "unused" });
      const { messages } = ctx.state;
      if (system) messages.push({ role: "system", content: system });
      messages.push({ role: "user", content: user });
      for (;;) {
        const completion = await openai.chat.completions.create({ model: "gpt-4o", user: ctx.sessionId, messages });
        const { message } = completion.choices[0];
        messages.push(message);
        if (!message.tool_calls) return message.content;
        for (const call of message.tool_calls) {
          const { content } = await runTool(ctx, call);
          messages.push({ role: "tool", tool_call_id: call.id, name: call.function.name, content });
        }
      }
    },
  });
}
