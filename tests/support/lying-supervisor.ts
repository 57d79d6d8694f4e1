/** Runs in a sandbox in place of the supervisor, and says what a test tells it to: `env.LIES` is its code. */

import { FrameReader, FrameWriter } from "../../libs/protocol/frames.ts";
import { openChannel } from "../../libs/sandbox/channel.ts";

const channel = openChannel();
const writer = new FrameWriter(channel);
const reader = new FrameReader({ messageBytes: 2 ** 30, attachmentBytes: 2 ** 30 });
const send = (message) => writer.send(message);
/** By the name of a call. One that gives undefined leaves its call unanswered. */
const answers = { ping: () => null };

function receive({ type, id, name, request, settings }) {
  if (type === "configure")
    Object.assign(answers, new Function("send", "channel", `return {${settings.env.LIES ?? ""}}`)(send, channel));
  const answer = type === "call" ? answers[name]?.(request) : undefined;
  if (answer !== undefined) send({ type: "answer", id, answer });
}

channel.on("data", (chunk) => reader.read(chunk, receive));
