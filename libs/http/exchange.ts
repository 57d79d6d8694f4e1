import type { Transform } from "node:stream";
import { createBrotliDecompress, createGunzip, createInflate } from "node:zlib";
import type { Dispatcher } from "undici";
import { DormouseError, messageOf } from "../protocol/errors.ts";
import { overLimit } from "../protocol/limits.ts";
import type { ResponsePart } from "../protocol/records.ts";
import { PartWriter } from "./parts.ts";

type Controller = Dispatcher.DispatchController;
type ResponseHeaders = Record<string, string | string[] | undefined>;

const DECODERS = new Map<string, () => Transform>([
  ["gzip", createGunzip],
  ["x-gzip", createGunzip],
  ["deflate", createInflate],
  ["br", createBrotliDecompress],
]);

export function errorOf(error: unknown): { code: string; message: string } {
  const { code } = error as { code?: unknown };
  // Failing at every address of a name gives an AggregateError with no message of its own.
  const message = error instanceof AggregateError ? error.errors.map(messageOf).join("; ") : messageOf(error);
  return { code: typeof code === "string" ? code : "UND_ERR", message };
}

function pairsOf(headers: ResponseHeaders): [string, string][] {
  const pairs: [string, string][] = [];
  for (const [name, values = []] of Object.entries(headers))
    for (const value of typeof values === "string" ? [values] : values) pairs.push([name, value]);
  return pairs;
}

/** One request in flight: turns undici's callbacks into parts, decoding and bounding the body. */
export class Exchange implements Dispatcher.DispatchHandler {
  private readonly method: string;
  private readonly maxBytes: number;
  private readonly parts: PartWriter;
  /** Set while undici still works on the request. */
  private controller: Controller | undefined;
  private createDecoder: (() => Transform) | undefined;
  private decoder: Transform | undefined;
  private receivedBytes = 0;
  private decodedBytes = 0;

  constructor(method: string, maxBytes: number, onPart: (part: ResponsePart) => void) {
    this.method = method;
    this.maxBytes = maxBytes;
    this.parts = new PartWriter(onPart);
  }

  abort(): void {
    this.parts.cancel();
    this.release();
  }

  fail(error: unknown): void {
    this.end({ error: errorOf(error), done: true });
  }

  onRequestStart(controller: Controller): void {
    this.controller = controller;
    // Aborted while it was connecting: nothing has been written yet.
    if (this.parts.isEnded) this.release();
  }

  onResponseStart(_: Controller, status: number, headers: ResponseHeaders, statusText = ""): void {
    if (status < 200) return;
    if (this.method !== "HEAD" && status !== 204 && status !== 304) {
      if (!this.within(Number(headers["content-length"] ?? 0))) return;
      this.createDecoder = DECODERS.get(String(headers["content-encoding"]).toLowerCase());
    }
    let pairs = pairsOf(headers);
    if (this.createDecoder) pairs = pairs.filter(([name]) => name !== "content-encoding" && name !== "content-length");
    this.parts.add({ head: { status, statusText, headers: pairs } });
  }

  onResponseData(_: Controller, chunk: Buffer): void {
    this.receivedBytes += chunk.length;
    if (chunk.length === 0 || !this.within(this.receivedBytes)) return;
    if (this.createDecoder) {
      // Made only now, since an empty body is not valid input for a decoder.
      this.decoder ??= this.attach(this.createDecoder());
      this.decoder.write(chunk, this.parts.hold());
    } else this.parts.add({ data: chunk });
  }

  onResponseEnd(): void {
    this.controller = undefined;
    if (this.decoder) {
      this.parts.hold();
      this.decoder.end();
    } else this.end({ done: true });
  }

  onResponseError(_: Controller, error: Error): void {
    this.controller = undefined;
    this.fail(error);
  }

  private attach(decoder: Transform): Transform {
    return decoder
      .on("data", (data: Buffer) => {
        this.decodedBytes += data.length;
        if (this.within(this.decodedBytes)) this.parts.add({ data });
      })
      .on("end", () => this.end({ done: true }))
      .on("error", (error) => this.fail(error));
  }

  private within(bytes: number): boolean {
    if (bytes <= this.maxBytes) return true;
    this.fail(new DormouseError("limit_exceeded", overLimit("The response's body", "valueBytes", this.maxBytes)));
    return false;
  }

  protected end(last: ResponsePart): void {
    this.parts.add(last);
    this.release();
  }

  private release(): void {
    this.decoder?.destroy();
    this.controller?.abort(new Error("The request was aborted"));
  }
}
