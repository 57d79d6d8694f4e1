/** Each way to run a turn of the agent `plain` and get its output. */

import { execFile } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { promisify } from "node:util";
import { WebSocket } from "ws";
import { addressOf } from "../../libs/protocol/address.ts";
import { DEFAULT_LIMITS } from "../../libs/protocol/limits.ts";
import { publicSubjects } from "../../libs/protocol/subjects.ts";
import type { Dormouse } from "./systems/dormouse.ts";
import { clientOf, connectToNats } from "./systems/dormouse-fleet.ts";

interface Caller {
  turn(input: string): Promise<unknown>;
  close?(): unknown;
}

const COMMAND = join(import.meta.dirname, "../../dist/libs/cli/main.js");
const agent = "plain";
const tasksOf = (session: string): string => `/v1/agents/${agent}/sessions/${session}/tasks`;
const isEnd = ({ type }): boolean => type === "task.completed" || type === "task.failed";

export async function dormouseCommand(fleet: Dormouse["fleet"], args: string[], stdin?: string): Promise<string> {
  const env = { ...process.env, DORMOUSE_URL: fleet.url, DORMOUSE_API_KEY: fleet.apiKey };
  const running = promisify(execFile)(process.execPath, [COMMAND, ...args], { env });
  running.child.stdin.end(stdin);
  return (await running).stdout.trim();
}

export const INTERFACES: Record<string, (system: Dormouse, session: string) => Caller | Promise<Caller>> = {
  "HTTP wait": ({ post }, session) => ({
    turn: async (input) => (await post(`${tasksOf(session)}?wait=30s`, { input })).output,
  }),

  "HTTP 202 and SSE"({ fleet, post }, session) {
    const events = clientOf(fleet).agent(agent).session(session).events();
    const nextOutput = async () => {
      for (;;) {
        const { value } = await events.next();
        if (isEnd(value)) return value.data.output;
      }
    };
    return {
      turn: async (input) => (await Promise.all([post(tasksOf(session), { input }), nextOutput()]))[1],
      close: () => events.return(),
    };
  },

  async WebSocket({ fleet }, session_id) {
    const socket = new WebSocket(`${fleet.url}/v1/ws`, { headers: { authorization: `Bearer ${fleet.apiKey}` } });
    const send = (frame: object) => socket.send(JSON.stringify({ agent, session_id, ...frame }));
    let settle: (output: unknown) => void;
    socket.on("message", (data) => {
      const { event, problem } = JSON.parse(String(data));
      if (problem || (event && isEnd(event))) settle(problem ?? event.data.output);
    });
    await once(socket, "open");
    send({ type: "follow", id: "events" });
    let id = 0;
    return {
      turn: (input) =>
        new Promise((resolve) => {
          settle = resolve;
          send({ type: "send", id: ++id, input });
        }),
      close: () => socket.close(),
    };
  },

  async NATS({ fleet }, sessionId) {
    const nats = await connectToNats(fleet);
    const address = addressOf({ tenant: "default", agent, sessionId }, DEFAULT_LIMITS);
    const results = nats.subscribe(publicSubjects.results(address))[Symbol.asyncIterator]();
    return {
      async turn(input) {
        // A request, so that JetStream's acknowledgement is waited for too.
        const published = nats.request(`dormouse.submit.${address}`, JSON.stringify({ input }), { timeout: 30_000 });
        return (await Promise.all([published, results.next()]))[1].value.json().output;
      },
      close: () => nats.close(),
    };
  },

  "typed client"({ fleet }, id) {
    const session = clientOf(fleet).agent(agent).session(id);
    return { turn: (input) => session.run(input) };
  },

  "dormouse send": ({ fleet }, session) => ({
    turn: (input) => dormouseCommand(fleet, ["send", agent, session], input),
  }),
};
