/** A model provider's stand-in. It asks for the weather in two cities at once, and then repeats what the tools said. */

const CITIES = ["Oslo", "Lima"];
const callsOf = (serial) =>
  CITIES.map((city, index) => ({ id: `call_${serial}_${index}`, json: JSON.stringify({ city }) }));
const halves = (text) => [text.slice(0, 8), text.slice(8)];
const USAGE = { input_tokens: 10, output_tokens: 5, total_tokens: 15 };

function chatCompletion(answer, serial) {
  const chunk = (delta, finish_reason = null) => ({
    id: `chatcmpl-${serial}`,
    object: "chat.completion.chunk",
    created: 1,
    model: "stand-in",
    choices: [{ index: 0, delta, finish_reason }],
  });
  const callChunks = ({ id, json }, index) => [
    chunk({ tool_calls: [{ index, id, type: "function", function: { name: "weather", arguments: "" } }] }),
    ...halves(json).map((piece) => chunk({ tool_calls: [{ index, function: { arguments: piece } }] })),
  ];
  return [
    chunk({ role: "assistant", content: "" }),
    ...(answer ? halves(answer).map((content) => chunk({ content })) : callsOf(serial).flatMap(callChunks)),
    chunk({}, answer ? "stop" : "tool_calls"),
    { ...chunk({}), choices: [], usage: { prompt_tokens: 10, completion_tokens: 5, total_tokens: 15 } },
    "[DONE]",
  ];
}

function response(answer, serial) {
  const head = { id: `resp_${serial}`, object: "response", created_at: 1, model: "stand-in" };
  const content = [{ type: "output_text", text: answer, annotations: [] }];
  const output = answer
    ? [{ type: "message", id: "msg_1", status: "completed", role: "assistant", content }]
    : callsOf(serial).map(({ id, json }) => ({
        type: "function_call",
        status: "completed",
        id: `fc_${id}`,
        call_id: id,
        name: "weather",
        arguments: json,
      }));
  const itemEvents = (item, output_index) => [
    {
      type: "response.output_item.added",
      output_index,
      item: { ...item, ...(answer ? { content: [] } : { arguments: "" }) },
    },
    ...halves(answer || item.arguments).map((delta) => ({
      type: answer ? "response.output_text.delta" : "response.function_call_arguments.delta",
      item_id: item.id,
      output_index,
      content_index: 0,
      delta,
    })),
    { type: "response.output_item.done", output_index, item: { ...item, status: "completed" } },
  ];
  return [
    { type: "response.created", response: { ...head, status: "in_progress", output: [] } },
    ...output.flatMap(itemEvents),
    { type: "response.completed", response: { ...head, status: "completed", output, usage: USAGE } },
  ];
}

function message(answer, serial) {
  const block = (content_block, deltas, index) => [
    { type: "content_block_start", index, content_block },
    ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
    { type: "content_block_stop", index },
  ];
  const textDelta = (text) => ({ type: "text_delta", text });
  const jsonDelta = (partial_json) => ({ type: "input_json_delta", partial_json });
  const callBlock = ({ id, json }, index) =>
    block({ type: "tool_use", id, name: "weather", input: {} }, halves(json).map(jsonDelta), index);
  const head = { id: "msg_1", type: "message", role: "assistant", model: "stand-in", content: [], usage: USAGE };
  return [
    { type: "message_start", message: head },
    ...(answer
      ? block({ type: "text", text: "" }, halves(answer).map(textDelta), 0)
      : callsOf(serial).flatMap(callBlock)),
    { type: "message_delta", delta: { stop_reason: answer ? "end_turn" : "tool_use" }, usage: USAGE },
    { type: "message_stop" },
  ];
}

const STREAMS = { "/v1/chat/completions": chatCompletion, "/v1/responses": response, "/v1/messages": message };

const frameOf = (event) =>
  `${event.type ? `event: ${event.type}\n` : ""}data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`;

export async function model(request: Request) {
  const body = await request.text();
  const answer = body
    .slice(Math.max(0, body.lastIndexOf("Weather?")))
    .match(/\w+ is mild/g)
    ?.join(", ");
  const frames = STREAMS[new URL(request.url).pathname](answer, body.length).map(frameOf);
  const chunks = [];
  while (frames.length > 0) chunks.push(Buffer.from(frames.splice(0, 3).join("")));
  return new Response(ReadableStream.from(chunks), { headers: { "content-type": "text/event-stream" } });
}
