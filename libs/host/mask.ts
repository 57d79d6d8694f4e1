import { bufferOf } from "../state/kinds.ts";
import { decodeValue, encodeValue } from "../state/value.ts";

/** For a value whose structure was part of a secret. */
const UNREADABLE = encodeValue("[secret]", "value", 1);

/** The ways in which a server or a library commonly writes a value back. */
function spellingsOf(value: string): string[] {
  const inJson = JSON.stringify(value).slice(1, -1);
  const bytes = Buffer.from(value);
  return [
    value,
    inJson,
    JSON.stringify(inJson).slice(1, -1),
    inJson.replaceAll("/", "\\/"),
    encodeURIComponent(value),
    String(new URLSearchParams({ "": value })).slice(1),
    bytes.toString("base64").replace(/=+$/, ""),
    bytes.toString("base64url"),
  ];
}

/** Overwrites secrets with as many `*`, so that lengths, and with them every framing, stay as they were. */
export class Mask {
  readonly #needles: Buffer[];

  constructor(values: Iterable<string>) {
    this.#needles = [...new Set([...values].flatMap(spellingsOf))].map((spelling) => Buffer.from(spelling));
  }

  /** Gives `data` itself if it holds no secret. */
  bytes(data: Uint8Array): Uint8Array {
    const source = bufferOf(data);
    let masked: Buffer | undefined;
    for (const needle of this.#needles) {
      for (let at = source.indexOf(needle); at >= 0; at = source.indexOf(needle, at + needle.length)) {
        masked ??= Buffer.from(source);
        masked.fill("*", at, at + needle.length);
      }
    }
    return masked ?? data;
  }

  text(text: string): string {
    const bytes = Buffer.from(text);
    const masked = this.bytes(bytes);
    return masked === bytes ? text : bufferOf(masked).toString();
  }

  /** For an encoded value, which stays one. */
  value(data: Uint8Array): Uint8Array {
    const masked = this.bytes(data);
    try {
      if (masked !== data) decodeValue(masked);
      return masked;
    } catch {
      return UNREADABLE;
    }
  }

  /** For the pieces of a stream. An end that may begin a secret is held back until the next piece, or the `last`. */
  stream(): (piece: Uint8Array | undefined, last: boolean) => Uint8Array {
    let held: Uint8Array = new Uint8Array(0);
    return (piece, last) => {
      const data = bufferOf(this.bytes(piece ? Buffer.concat([held, piece]) : held));
      const cut = last ? data.length : Math.min(data.length, ...this.#needles.map((needle) => startIn(data, needle)));
      held = Buffer.from(data.subarray(cut));
      return data.subarray(0, cut);
    };
  }
}

/** Where the longest end of `data` that `needle` begins with starts. */
function startIn(data: Buffer, needle: Buffer): number {
  const first = needle[0] as number;
  let at = data.indexOf(first, Math.max(0, data.length - needle.length + 1));
  while (at >= 0 && data.compare(needle, 0, data.length - at, at) !== 0) at = data.indexOf(first, at + 1);
  return at < 0 ? data.length : at;
}
