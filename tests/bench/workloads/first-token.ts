import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { STAND_IN, STAND_IN_PORT } from "../support.ts";
import { clientOf, deploy } from "../systems/dormouse-fleet.ts";
import { streamTokens } from "../tokens.ts";
import { type Figure, latencyFigure, onlyDormouse } from "./workload.ts";

const WARM_UP_ROUNDS = 300;
const ROUNDS = 300;
const TARGET_MS = 3;
/** So that the first token travels alone. */
const PAUSE_MS = 4;
const FIRST = 'data: {"choices":[{"index":0,"delta":{"content":"Hello"}}]}\n\n';
const REST = 'data: {"choices":[],"usage":{"prompt_tokens":1000,"completion_tokens":1}}\n\ndata: [DONE]\n\n';

async function startProvider() {
  const server = createServer({ noDelay: true }, async (request, response) => {
    await text(request);
    response.writeHead(200, { "content-type": "text/event-stream" }).write(FIRST);
    await sleep(PAUSE_MS);
    response.end(REST);
  });
  await once(server.listen(STAND_IN_PORT, "127.0.0.1"), "listening");
  return server;
}

async function timeToFirstToken(stream: (onFirstToken: () => void) => Promise<unknown>): Promise<number> {
  const startedAt = performance.now();
  let firstAt: number;
  const whole = await stream(() => {
    firstAt = performance.now();
  });
  if (whole !== FIRST + REST) throw new Error(`the stream arrived as ${JSON.stringify(whole)}`);
  return firstAt - startedAt;
}

/** Through Dormouse the time runs from sending the task until a subscriber has the token's event. */
export const firstToken = onlyDormouse(async ({ fleet, post }, scale) => {
  await deploy(fleet, "first-token");
  const events = clientOf(fleet).agent("first-token").session("main").events();
  const inTurn = (viaGateway: boolean) => async (onFirstToken: () => void) => {
    const watch = async () => {
      for (;;) {
        const { type, data } = (await events.next()).value;
        if (type === "token") onFirstToken();
        if (type === "task.completed" || type === "task.failed") return data.output ?? data.error;
      }
    };
    return (
      await Promise.all([post("/v1/agents/first-token/sessions/main/tasks?wait=30s", { input: viaGateway }), watch()])
    )[1];
  };
  const ways = Object.entries({
    "direct call": (onFirstToken: () => void) => streamTokens(`${STAND_IN}/v1`, onFirstToken),
    "turn with plain egress": inTurn(false),
    "turn with the model gateway": inTurn(true),
  });

  const provider = await startProvider();
  const times = ways.map((): number[] => []);
  try {
    // In turns, and each after each other, so that all three meet the same machine.
    for (let round = -scale.of(WARM_UP_ROUNDS); round < scale.of(ROUNDS); round++) {
      for (const index of round % 2 ? [0, 1, 2] : [0, 2, 1]) {
        const ms = await timeToFirstToken(ways[index][1]);
        if (round >= 0) times[index].push(ms);
      }
    }
  } finally {
    await events.return();
    provider.close().closeAllConnections();
  }
  const [direct, egress, gateway] = ways.map(([way], index) => latencyFigure(`First token, ${way}`, {}, times[index]));
  const added = (name: string, { value }: Figure): Figure => ({
    name,
    value: gateway.value - value,
    unit: "ms",
    targets: {},
  });
  return [
    direct,
    egress,
    gateway,
    { ...added("First token, model gateway over plain egress", egress), under: TARGET_MS },
    added("First token, whole turn over a direct call", direct),
  ];
});
