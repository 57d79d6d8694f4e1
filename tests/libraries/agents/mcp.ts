import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { defineAgent } from "dormouse-agents";
import { CITIES } from "./weather.ts";

export default defineAgent({
  name: "mcp",
  async onTask(_ctx, url: string) {
    const client = new Client({ name: "forecaster", version: "1" });
    await client.connect(new StreamableHTTPClientTransport(new URL("/mcp", url)));
    const [{ name }] = (await client.listTools()).tools;
    const results = await Promise.all(CITIES.map((city) => client.callTool({ name, arguments: { city } })));
    await client.close();
    return results.map(({ content }) => content[0].text).join(", ");
  },
});
