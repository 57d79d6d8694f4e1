import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { until } from "./fleet.ts";
import { event, startStream } from "./model-gateway.ts";
import { listen } from "./turns.ts";

export const PROVIDER_KEY = "sk-real-4f9c1d7e2b8a";
export const USAGE = { prompt_tokens: 70, completion_tokens: 30 };

/** One request to the provider, for a test to answer a piece at a time. */
function callOf({ url, headers }, body, response) {
  const write = (data) => (response.headersSent ? response : startStream(response)).write(event(data));
  const delta = (delta, finish_reason = null) => write({ choices: [{ index: 0, delta, finish_reason }] });
  const call = {
    url,
    headers,
    body,
    response,
    say(...pieces) {
      for (const content of pieces) delta({ role: "assistant", content });
      return call;
    },
    end(reason = "stop") {
      delta({}, reason);
      write({ choices: [], usage: USAGE });
      response.end("data: [DONE]\n\n");
    },
    /** Ends with a call of each tool, given as name and arguments. */
    useTools(tools) {
      for (const [index, [name, args]] of Object.entries(tools).entries())
        delta({
          tool_calls: [{ index, id: name, type: "function", function: { name, arguments: JSON.stringify(args) } }],
        });
      call.end("tool_calls");
    },
  };
  return call;
}

/** A model provider on loopback. Each test names a model of its own, and answers the calls to it. */
export async function startProvider() {
  const calls = [];
  const handlers = new Map();
  const server = createServer({ noDelay: true }, async (request, response) => {
    const call = callOf(request, await json(request), response);
    calls.push(call);
    handlers.get(call.body.model)?.(call);
  });
  const origin = `http://${await listen(server)}`;
  const callsTo = (model) => calls.filter(({ body }) => body.model === model);
  return {
    origin,
    env: { OPENAI_API_KEY: PROVIDER_KEY, OPENAI_BASE_URL: `${origin}/v1` },
    callsTo,
    /** Waits for the `nth` call to a model. */
    call: (model, nth = 1) => until(() => callsTo(model)[nth - 1], `call ${nth} to ${model}`),
    answerAll: (model, handler) => handlers.set(model, handler),
    stop: () => server.close().closeAllConnections(),
  };
}
