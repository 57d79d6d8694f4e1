import { RequestError } from "./errors.ts";

type Chunks = ReadableStream<Uint8Array> | AsyncIterable<Uint8Array>;

/** A stream can be sent only once, so it is not retried. A function that opens one is called for each try. */
export type FileContent = string | Uint8Array | ArrayBuffer | Blob | Chunks | (() => Chunks);

/** The body of one try. */
export interface UploadBody {
  init: RequestInit;
  /** Whether another try can have the same bytes. */
  repeatable: boolean;
  /** What the caller's own stream threw, which `fetch` reports as a failure of the network. */
  failure?: unknown;
  /** Lets go of the rest of a stream. */
  close(): void;
}

export function knownSizeOf(content: FileContent): number | undefined {
  if (typeof content === "string") return content.length;
  if (content instanceof Blob) return content.size;
  return "byteLength" in content ? content.byteLength : undefined;
}

export function bodyFor(content: FileContent): UploadBody {
  if (knownSizeOf(content) !== undefined) return { init: { body: content as Blob }, repeatable: true, close() {} };
  // Such a browser would send the words "[object ReadableStream]", as text.
  const probe = new Request("http://localhost", { method: "PUT", body: new ReadableStream(), duplex: "half" });
  if (probe.headers.has("content-type"))
    throw new RequestError("invalid_request", "this browser cannot send a stream: give a Blob or a File");

  const source = typeof content === "function" ? content() : content;
  const chunks = (source as AsyncIterable<Uint8Array>)[Symbol.asyncIterator]();
  const stream = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const { done, value } = await chunks.next().catch((error) => {
        body.failure = error;
        throw error;
      });
      if (done) controller.close();
      else controller.enqueue(value);
    },
  });
  // Without the last two, `fetch` keeps a copy of all that it has sent.
  const init = { body: stream, duplex: "half", redirect: "error", window: null } as const;
  const close = (): void => void chunks.return?.().catch(() => {});
  const body: UploadBody = { init, repeatable: typeof content === "function", close };
  return body;
}
