import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { isDeepStrictEqual } from "node:util";

const gistOfCall = ({ id, function: { name, arguments: text } }) => [id, name, JSON.parse(text)];
const gistOf = ({ role, content, tool_call_id, tool_calls }) => [
  role,
  content || "",
  tool_call_id,
  tool_calls?.map(gistOfCall),
];

/**
 * Stands in for the model and the tools, on loopback, and answers only what a recording asks.
 * A session is named by its conversation's id, which may be followed by `/` and anything else.
 * A call is named by its session and the position of its answer in the recording, since tool-call ids repeat.
 * `beforeAnswer("completion" | "tool")` is awaited once a call is counted.
 * `allowRewording` is for a library that keeps messages in a form of its own, and writes them out a little differently.
 */
export async function startRecordingServer(conversations, { beforeAnswer, port = 0, allowRewording = false } = {}) {
  const recordings = new Map(conversations.map(({ id, messages }) => [id, messages]));
  const recordingOf = (session) => recordings.get(session.split("/")[0]) ?? [];
  const calls = { completion: new Map(), tool: new Map() };
  const mismatches = [];
  const same = (sent, recorded, gist) =>
    isDeepStrictEqual(sent, recorded) || (allowRewording && isDeepStrictEqual(sent.map(gist), recorded?.map(gist)));

  async function answer(kind, session, position, matches, body) {
    const call = `${session} ${position}`;
    calls[kind].set(call, (calls[kind].get(call) ?? 0) + 1);
    if (!matches) {
      mismatches.push(`${kind} ${call}`);
      return [400, { error: { message: `the ${kind} call ${call} differs from the recording` } }];
    }
    await beforeAnswer?.(kind);
    return [200, body];
  }

  function complete({ user: session, model, messages }) {
    const recording = recordingOf(session);
    const message = recording[messages.length];
    const matches = message?.role === "assistant" && same(messages, recording.slice(0, messages.length), gistOf);
    const choices = [{ index: 0, message, finish_reason: message?.tool_calls ? "tool_calls" : "stop" }];
    // The recordings have no counts, but a provider always gives some.
    const usage = { prompt_tokens: messages.length, completion_tokens: 1 };
    return answer("completion", session, messages.length, matches, {
      object: "chat.completion",
      model,
      choices,
      usage,
    });
  }

  function runTool({ session, position, call }) {
    const recording = recordingOf(session);
    const matches = same([call], recording[position - 1]?.tool_calls, gistOfCall);
    return answer("tool", session, position, matches, { content: recording[position]?.content });
  }

  function outcomeOf({ session, position }) {
    const happened = calls.tool.has(`${session} ${position}`);
    return [200, happened ? { content: recordingOf(session)[position].content } : null];
  }

  async function route(request) {
    const { pathname, searchParams } = new URL(request.url, origin);
    const name = `${request.method} ${pathname}`;
    if (name === "POST /v1/chat/completions") return complete(await json(request));
    if (name === "POST /tools") return runTool(await json(request));
    if (name === "GET /tools") return outcomeOf(Object.fromEntries(searchParams));
    throw new Error(`no route for ${name}`);
  }

  const server = createServer(async (request, response) => {
    const [status, body] = await route(request).catch(({ message }) => [400, { error: { message } }]);
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  // Closing an idle connection could cross with a request on it.
  server.keepAliveTimeout = 0;
  await once(server.listen(port, "127.0.0.1"), "listening");
  const origin = `http://127.0.0.1:${server.address().port}`;

  const tally = (counts) => ({
    calls: counts.size,
    repeats: [...counts.values()].reduce((sum, count) => sum + count - 1, 0),
  });
  return {
    origin,
    /** Distinct calls, how often one arrived again, and those that no recording has. */
    counts: () => ({ completions: tally(calls.completion), tools: tally(calls.tool), mismatches }),
    async stop() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}
