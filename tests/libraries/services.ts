import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js";
import { z } from "zod";
import { listen } from "../support/turns.ts";
import { model } from "./model.ts";

/** The third parties of one turn, on loopback. `beforeWeather` may hold the answer about a city back. */
export async function startServices(beforeWeather = async (_city) => {}) {
  const seen = [];
  const weather = async (city) => {
    seen.push(city);
    await beforeWeather(city);
    return `${city} is mild`;
  };
  const mcp = new McpServer({ name: "weather", version: "1" });
  mcp.registerTool("weather", { inputSchema: { city: z.string() } }, async ({ city }) => ({
    content: [{ type: "text", text: await weather(city) }],
  }));
  const transport = new WebStandardStreamableHTTPServerTransport({ sessionIdGenerator: () => "session-1" });
  await mcp.connect(transport);

  const server = await serve(async (request) => {
    const { pathname, searchParams } = new URL(request.url);
    if (pathname === "/mcp") return transport.handleRequest(request);
    if (pathname === "/moved")
      return new Response(null, { status: 307, headers: { location: `/weather?${searchParams}` } });
    if (pathname === "/weather") return new Response(await weather(searchParams.get("city")));
    const city = new URLSearchParams(await request.text()).get("name");
    return Response.json({ id: "cus_1", object: "customer", description: await weather(city) });
  });
  return { ...server, seen };
}

export async function startProvider() {
  const keys = [];
  const server = await serve((request) => {
    keys.push(request.headers.get("x-api-key") ?? request.headers.get("authorization"));
    return model(request);
  });
  return { ...server, keys };
}

async function serve(handle) {
  const server = createServer(async (incoming, outgoing) => {
    const { method, headers } = incoming;
    const body = method === "GET" ? undefined : await buffer(incoming);
    const response = await handle(new Request(url + incoming.url, { method, headers, body }));
    outgoing.writeHead(response.status, Object.fromEntries(response.headers)).flushHeaders();
    for await (const chunk of response.body ?? []) outgoing.write(chunk);
    outgoing.end();
  });
  const url = `http://${await listen(server)}`;
  return { url, close: () => server.close().closeAllConnections() };
}
