import { once } from "node:events";
import { createServer } from "node:http";
import { startFleet, until } from "./fleet.ts";

/** An agent that does what its input says, so that tests of an interface need no agent of their own. */
const probeSource = (host, name, options) => `
  import { defineAgent } from "dormouse-agents";
  export default defineAgent({
    name: "${name}",
    egress: ["${host}"],
    state: () => ({ turns: 0 }),
    ...${JSON.stringify(options)},
    async onTask(ctx, input) {
      const turn = ++ctx.state.turns;
      for (const data of input?.emit ?? []) ctx.emit("note", data);
      if (input?.hold) await fetch("http://${host}/" + input.hold);
      if (input?.keep) ctx.state.kept = input.keep;
      if (input?.grow) ctx.state[turn] = String(turn).repeat(input.grow);
      if (input?.rich) {
        ctx.state.rich = { when: new Date(0), map: new Map([["a", 1]]), set: new Set([2]), bytes: Uint8Array.of(1, 2, 3), big: 2n ** 64n };
      }
      if (input?.hibernate) ctx.hibernate();
      if (input?.fail) throw new RangeError(input.fail);
      return input?.echo ?? { turn, session: ctx.sessionId };
    },
  });`;

export const sessionPath = (id, agent = "probe") => `/v1/agents/${agent}/sessions/${encodeURIComponent(id)}`;

/** Text in which a chunk that is lost, repeated or out of place shows. */
export function numberedText(length) {
  const blocks = Array.from({ length: Math.ceil(length / 1000) }, (_, index) => String(index).padEnd(1000, "."));
  return blocks.join("").slice(0, length);
}

/** A fleet with the agent `probe`. A turn given `{ hold: name }` stays in its middle until the test lets it go. */
export async function startProbeFleet(env = {}) {
  const held = new Map();
  const server = createServer(({ url }, response) => held.set(url.slice(1), response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const running = await startFleet({ counts: { monitor: 0 }, env: { DORMOUSE_SANDBOX_MIN_IDLE: "1", ...env } });
  const sourceOf = (name, options = {}) => probeSource(`127.0.0.1:${server.address().port}`, name, options);
  await running.deploy(sourceOf("probe"));

  return {
    ...running,
    sourceOf,
    session: (id) => running.client.agent("probe").session(id),
    post: (id, input, query = "", headers = {}) =>
      running.request("POST", `${sessionPath(id)}/tasks${query}`, { input }, headers),

    /** Resolves once a turn is held under this name, with a function that lets it go. */
    async held(name) {
      const response = await until(() => held.get(name), `a turn to reach ${name}`);
      return () => response.end();
    },

    async stop() {
      server.close().closeAllConnections();
      await running.stop();
    },
  };
}

export type ProbeFleet = Awaited<ReturnType<typeof startProbeFleet>>;

/** Every event of a session that has hibernated, or is about to. */
export async function historyOf(session) {
  const events = [];
  for await (const event of session.events()) {
    events.push(event);
    if (event.type === "session.hibernated" && event.id >= (await session.get()).last_event_id) break;
  }
  return events;
}
