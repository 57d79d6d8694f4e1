/**
 * Messages over a sandbox's channel. A frame is a 32-bit length and a MessagePack message. Large byte strings go
 * ahead of their message as attachment frames (top bit set), so they are never copied through the encoder
 * and the part that a hostile sender can blow up into objects stays small.
 */

import type { Writable } from "node:stream";
import { Decoder, Encoder, ExtData, type ExtensionCodecType } from "@msgpack/msgpack";
import { assertCompleteMessagePack } from "./untrusted.ts";

const HEADER_BYTES = 4;
const ATTACHMENT_FLAG = 0x8000_0000;
const ATTACH_FROM_BYTES = 32 * 1024;
/** Small frames are written into a buffer of this size, so that a batch of them is one write. */
const PAGE_BYTES = 64 * 1024;
/** Taken before a sandbox replaces the global. */
const defer = setImmediate;

const ATTACHED = new ExtData(0, new Uint8Array(0));

function attachmentCodec(attachments: Uint8Array[]): ExtensionCodecType<undefined> {
  return {
    tryToEncode(value) {
      if (!(value instanceof Uint8Array) || value.length < ATTACH_FROM_BYTES) return null;
      attachments.push(value);
      return ATTACHED;
    },
    decode: () => attachments.shift(),
  };
}

/** Writes once per turn of the event loop. */
export class FrameWriter<Message> {
  readonly #stream: Writable;
  readonly #attachments: Uint8Array[] = [];
  readonly #encoder = new Encoder({ ignoreUndefined: true, extensionCodec: attachmentCodec(this.#attachments) });
  #chunks: Uint8Array[] = [];
  #page = Buffer.allocUnsafe(0);
  /** The part of the page that is filled and not yet among the chunks. */
  #start = 0;
  #end = 0;

  constructor(stream: Writable) {
    this.#stream = stream;
  }

  send(message: Message): void {
    // A message that could not be encoded may have left some.
    this.#attachments.length = 0;
    const encoded = this.#encoder.encodeSharedRef(message);
    if (this.#chunks.length === 0 && this.#start === this.#end) defer(() => this.#flush());
    for (const bytes of this.#attachments) {
      this.#writeHeader(ATTACHMENT_FLAG + bytes.length, 0);
      this.#cutPage();
      this.#chunks.push(bytes);
    }
    this.#attachments.length = 0;
    this.#writeHeader(encoded.length, encoded.length);
    this.#page.set(encoded, this.#end);
    this.#end += encoded.length;
  }

  /** Leaves `room` after it on the same page. */
  #writeHeader(value: number, room: number): void {
    if (this.#end + HEADER_BYTES + room > this.#page.length) {
      this.#cutPage();
      this.#page = Buffer.allocUnsafe(Math.max(PAGE_BYTES, HEADER_BYTES + room));
      this.#start = 0;
      this.#end = 0;
    }
    this.#end = this.#page.writeUInt32BE(value, this.#end);
  }

  #cutPage(): void {
    if (this.#end > this.#start) this.#chunks.push(this.#page.subarray(this.#start, this.#end));
    this.#start = this.#end;
  }

  #flush(): void {
    this.#cutPage();
    for (const chunk of this.#chunks.splice(0)) if (this.#stream.writable) this.#stream.write(chunk);
  }
}

export interface FrameLimits {
  messageBytes: number;
  /** For all the attachments of one message. */
  attachmentBytes: number;
}

export class FrameReader {
  readonly #limits: FrameLimits;
  readonly #attachments: Uint8Array[] = [];
  readonly #decoder: Decoder;
  #attachedBytes = 0;
  /** An unfinished header or frame, filled in place. */
  #partial: { bytes: Buffer; filled: number } | undefined;
  /** The header whose frame comes next. */
  #header: number | undefined;

  constructor(limits: FrameLimits) {
    this.#limits = limits;
    this.#decoder = new Decoder({ extensionCodec: attachmentCodec(this.#attachments) });
  }

  /** Throws on bytes that are not frames, after which the reader is of no use. */
  read(chunk: Buffer, onMessage: (message: unknown) => void): void {
    for (let offset = 0; offset < chunk.length; ) {
      const wanted = this.#header === undefined ? HEADER_BYTES : this.#header % ATTACHMENT_FLAG;
      if (!this.#partial && chunk.length - offset >= wanted) {
        this.#take(chunk.subarray(offset, offset + wanted), onMessage);
        offset += wanted;
        continue;
      }
      this.#partial ??= { bytes: Buffer.allocUnsafe(wanted), filled: 0 };
      const partial = this.#partial;
      const copied = chunk.copy(partial.bytes, partial.filled, offset);
      partial.filled += copied;
      offset += copied;
      if (partial.filled < wanted) return;
      this.#partial = undefined;
      this.#take(partial.bytes, onMessage);
    }
  }

  #take(bytes: Buffer, onMessage: (message: unknown) => void): void {
    const header = this.#header;
    this.#header = undefined;
    if (header === undefined) this.#expect(bytes.readUInt32BE());
    else if (header >= ATTACHMENT_FLAG) this.#attachments.push(bytes);
    else {
      assertCompleteMessagePack(bytes);
      const message = this.#decoder.decode(bytes);
      this.#attachments.length = 0;
      this.#attachedBytes = 0;
      onMessage(message);
    }
  }

  #expect(header: number): void {
    const length = header % ATTACHMENT_FLAG;
    const attached = header >= ATTACHMENT_FLAG;
    if (attached) this.#attachedBytes += length;
    const fits = attached
      ? length >= ATTACH_FROM_BYTES && this.#attachedBytes <= this.#limits.attachmentBytes
      : length > 0 && length <= this.#limits.messageBytes;
    if (!fits) throw new Error(`a frame of ${length} bytes is not allowed`);
    this.#header = header;
  }
}
