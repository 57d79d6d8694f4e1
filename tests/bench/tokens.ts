import { MODEL } from "./support.ts";

const REQUEST = JSON.stringify({
  model: MODEL,
  stream: true,
  stream_options: { include_usage: true },
  messages: [{ role: "user", content: "A prompt of about 4 KB. ".repeat(170) }],
});

/** Streams one completion, and gives the response as text. */
export async function streamTokens(baseUrl: string, onFirstToken: () => void): Promise<string> {
  const response = await fetch(`${baseUrl}/chat/completions`, { method: "POST", body: REQUEST });
  const pieces: Uint8Array[] = [];
  for await (const piece of response.body) if (pieces.push(piece) === 1) onFirstToken();
  return Buffer.concat(pieces).toString();
}
