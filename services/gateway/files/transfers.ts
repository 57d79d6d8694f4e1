import { PassThrough, type Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { FastifyReply } from "fastify";
import { isUnavailable } from "../../../libs/bus/retry.ts";
import { DormouseError } from "../../../libs/protocol/errors.ts";
import { PACK_BYTES } from "../../../libs/protocol/workspace.ts";
import { Allowance } from "../../../libs/transfer/allowance.ts";
import { MAX_UPLOAD_MS } from "../../../libs/transfer/upload.ts";
import type { Gateway } from "../gateway.ts";
import { uploading } from "../problems.ts";
import { whileWanted } from "../requests.ts";

/** The packs that a transfer of any size has in flight. */
const TRANSFER_BYTES = 4 * PACK_BYTES;
const MAX_LARGE_TRANSFERS = 32;
const SILENCE_MS = 120_000;
/** A caller that is cut off while it sends sees a reset, and not the refusal. */
const LINGER_MS = 5000;

/** Streams bodies in and out, each with a bound on its memory and its silence. `size` may be Infinity. */
export class Transfers {
  readonly #gateway: Gateway;
  readonly #allowance = new Allowance("gateway", MAX_LARGE_TRANSFERS * TRANSFER_BYTES);

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  async receive<Result>(reply: FastifyReply, size: number, take: (body: Readable) => Promise<Result>): Promise<Result> {
    const { raw } = reply.request;
    const { socket } = raw;
    const signal = whileWanted(reply, this.#gateway, MAX_UPLOAD_MS);
    const body = new PassThrough({ signal }).on("error", () => {});
    uploading.add(socket.setTimeout(SILENCE_MS));
    try {
      return await this.#allowance.hold(Math.min(size, TRANSFER_BYTES), () => take(raw.pipe(body)));
    } catch (error) {
      raw.unpipe(body).resume();
      setTimeout(() => raw.complete || socket.destroy(), LINGER_MS).unref();
      if (!signal.aborted) throw error;
      throw new DormouseError(
        "unavailable",
        "the upload was cut off: it took over an hour, or this gateway is stopping",
      );
    } finally {
      uploading.delete(socket.setTimeout(0));
    }
  }

  /** A failure before the first bytes is thrown. One after them breaks the connection. */
  send(
    reply: FastifyReply,
    size: number,
    head: { status: number; headers: Record<string, string | number> },
    content: AsyncGenerator<Uint8Array>,
  ): Promise<void> {
    return this.#allowance.hold(Math.min(size, TRANSFER_BYTES), async () => {
      const first = await content.next();
      const { raw } = reply.hijack();
      raw.setTimeout(SILENCE_MS).writeHead(head.status, head.headers);
      if (!first.done) raw.write(first.value);
      const signal = whileWanted(reply, this.#gateway);
      await pipeline(content, raw, { signal }).catch((err) => {
        if (err instanceof DormouseError && !isUnavailable(err)) this.#gateway.log.error({ err }, "a download failed");
      });
    });
  }
}
