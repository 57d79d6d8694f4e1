import { defineAgent, OutcomeUnknownError } from "dormouse-agents";
import OpenAI from "openai";

export default defineAgent({
  name: "retrying-sdk",
  async onTask(ctx, baseURL: string) {
    const openai = new OpenAI({ baseURL, apiKey: "unused", maxRetries: 1 });
    const embed = () => openai.embeddings.create({ model: "any", input: "text", encoding_format: "float" });
    const error = await embed().catch((error) => error);
    await fetch(`${baseURL}/looking`);
    ctx.resolve(error);
    return { wasUnknown: error.cause instanceof OutcomeUnknownError, second: await embed() };
  },
});
