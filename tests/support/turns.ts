import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { until } from "./fleet.ts";

/** Listens on loopback and gives the `address:port`. */
export async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `127.0.0.1:${server.address().port}`;
}

/**
 * A third party's API. It answers with the path and how often that has been asked for, as in `/a 1`.
 * Requests under `/held` are left for the test to answer.
 */
async function startApi() {
  const arrivals = [];
  const at = (path) => arrivals.filter((arrival) => arrival.path === path);
  const server = createServer(async (request, response) => {
    const { method, url: path, headers } = request;
    const body = String(await buffer(request).catch(() => ""));
    arrivals.push({ method, path, headers, body, response });
    if (!path.startsWith("/held")) response.end(`${path} ${at(path).length}`);
  });
  const host = await listen(server);
  return {
    server,
    host,
    url: `http://${host}`,
    arrivals,
    at,
    /** Waits for the `nth` request to a path. */
    arrival: (path, nth = 1) => until(() => at(path)[nth - 1], `request ${nth} to ${path}`),
  };
}

/** Runs in the sandbox, from its source text. */
const toolsFor = (url) => ({
  url,
  sleep: (delay, value) => new Promise((resolve) => setTimeout(resolve, delay, value)),
  get: async (path) => (await fetch(url + path)).text(),
  post: async (path, body, headers) =>
    (await fetch(url + path, { method: "POST", body: JSON.stringify(body), headers })).text(),
});

let agents = 0;

/**
 * Deploys an agent that may reach an API of its own, which lasts as long as the `test`.
 * `onTask` is sent as source text, so it can use only globals, `require` and its two arguments:
 * `ctx`, and `{ input, url, sleep, get, post }`. In place of it, give the path of a file that exports an agent.
 * `settings` is more of the definition, or a function from the API's host to that.
 */
export async function deployTurn(world, test, onTask, settings = {}) {
  const api = await startApi();
  test.onTestFinished(() => api.server.close().closeAllConnections());
  const name = `agent-${++agents}`;
  const definition = { name, egress: [api.host], ...(typeof settings === "function" ? settings(api.host) : settings) };
  const deploy = (code) =>
    world.deploy(
      typeof code === "string"
        ? `import agent from ${JSON.stringify(code)}; export default { ...agent, ...${JSON.stringify(definition)} };`
        : `const tools = (${toolsFor})("${api.url}");
           export default { ...${JSON.stringify(definition)}, onTask: (ctx, input) => (${code})(ctx, { ...tools, input }) };`,
    );
  await deploy(onTask);
  const sessionOf = (id) => world.client.agent(name).session(id);

  return {
    name,
    api,
    deploy,
    sessionOf,
    session: sessionOf("main"),

    /** Kills the sandbox of a running turn, and waits for the next to take over. */
    async killSandbox() {
      const pids = await until(() => world.sandboxPids(name).length > 0 && world.sandboxPids(name));
      process.kill(pids.at(-1), "SIGKILL");
      await until(() => world.sandboxPids(name).length > pids.length, "another sandbox");
    },
  };
}

/** A session's events, up to the first of this type. */
export async function eventsUntil(session, lastType) {
  const events = [];
  for await (const event of session.events()) if (events.push(event) && event.type === lastType) break;
  return events;
}

export const dataOfType = (events, wanted) => events.filter(({ type }) => type === wanted).map(({ data }) => data);

/** What an agent's turns have written to the node's log. */
export const linesOf = (world, agent) =>
  world.logs.filter(({ fields }) => fields?.source === "agent" && fields.agent === agent);
