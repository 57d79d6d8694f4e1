import {
  AIMessage,
  type BaseMessage,
  HumanMessage,
  mapChatMessagesToStoredMessages,
  mapStoredMessagesToChatMessages,
} from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import { ChatOpenAI } from "@langchain/openai";
import { defineAgent } from "dormouse-agents";
import { description, parameters, QUESTION, weatherIn } from "./weather.ts";

export default defineAgent({
  name: "langgraph",
  state: () => ({ messages: [] as BaseMessage[] }),
  serialize: ({ messages }) => ({ messages: mapChatMessagesToStoredMessages(messages) }),
  deserialize: ({ messages }) => ({ messages: mapStoredMessagesToChatMessages(messages) }),
  async onTask(ctx, url: string) {
    const tools = [tool(({ city }) => weatherIn(url, city), { name: "weather", description, schema: parameters })];
    const model = new ChatOpenAI({ model: "default" }).bindTools(tools);
    const graph = new StateGraph(MessagesAnnotation)
      .addNode("model", async ({ messages }) => ({ messages: await model.invoke(messages) }))
      .addNode("tools", new ToolNode(tools))
      .addEdge(START, "model")
      .addConditionalEdges("model", toolsCondition)
      .addEdge("tools", "model")
      .compile();
    const messages = [...ctx.state.messages, new HumanMessage(QUESTION)];
    for await (const [mode, value] of await graph.stream({ messages }, { streamMode: ["messages", "values"] })) {
      if (mode === "values") ctx.state.messages = value.messages;
      else if (AIMessage.isInstance(value[0]) && value[0].text) ctx.emit("token", value[0].text);
    }
    return ctx.state.messages.at(-1)?.text;
  },
});
