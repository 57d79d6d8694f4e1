import { once } from "node:events";
import { createServer } from "node:http";
import { endOfTask } from "../support/conversation-replay.ts";
import { startFleet, until } from "../support/fleet.ts";

/**
 * Keeps the names of its tasks. On the way a task may wait at a gate, which is a request that the test answers,
 * and then, unless it is silent, it emits, logs and POSTs its name.
 */
const sourceOf = (host) => `
  import { defineAgent } from "dormouse-agents";
  const ask = async (method, path) => (await fetch("http://${host}" + path, { method })).text();
  export default defineAgent({
    name: "ledger",
    state: () => ({ names: [] }),
    egress: ["${host}"],
    async onTask(ctx, { name, gate, silent }) {
      if (gate) await ask(gate, "/gates/" + ctx.sessionId);
      if (!silent) {
        ctx.emit("noted", name);
        ctx.log.info(ctx.sessionId + " noted " + name);
        await ask("POST", "/effects/" + ctx.sessionId + "/" + name);
      }
      return ctx.state.names.push(name);
    },
  });`;

export type Ledger = Awaited<ReturnType<typeof startLedger>>;

export const namesUpTo = (count) => Array.from({ length: count }, (_, index) => String(index));

/** A fleet with the ledger agent deployed, and the server that the agent talks to. */
export async function startLedger(options) {
  const traces = new Map();
  const traceOf = (id) => traces.get(id) ?? traces.set(id, { effects: [], gate: [], open: false }).get(id);
  const server = createServer(({ url }, response) => {
    const [, kind, id, name] = url.split("/");
    const trace = traceOf(id);
    if (kind === "effects") trace.effects.push(name);
    else trace.gate.push(response);
    if (kind === "effects" || trace.open) response.end();
  });
  // Closing an idle connection could cross with a request on it.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  const running = await startFleet(options);
  await running.deploy(sourceOf(`127.0.0.1:${server.address().port}`));

  function open(trace) {
    trace.open = true;
    for (const response of trace.gate) response.end();
  }

  /** A session of the agent, with what the server has seen of it. */
  function session(id, client = running.client) {
    const trace = traceOf(id);
    const api = client.agent("ledger").session(id);
    const names = async () => (await api.get().catch(() => undefined))?.state?.names;
    return {
      api,
      path: `/v1/agents/ledger/sessions/${id}`,
      effects: trace.effects,
      gateArrivals: () => trace.gate.length,
      reachesGate: (times = 1) => until(() => trace.gate.length >= times, `${id} to reach its gate`),
      openGate: () => open(trace),
      /** The outputs, or errors, of accepted tasks. */
      outcomesOf: (receipts) =>
        Promise.all(receipts.map((receipt) => endOfTask(client, receipt).then(({ output, error }) => error ?? output))),
      /** Its names, once it has this many. */
      async namesAt(count) {
        await until(async () => (await names())?.length >= count, `${id} to finish ${count} tasks`);
        return names();
      },
    };
  }

  return {
    ...running,
    session,
    async stop() {
      for (const trace of traces.values()) open(trace);
      await running.stop();
      server.close().closeAllConnections();
    },
  };
}
