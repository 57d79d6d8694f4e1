import { RequestError } from "./errors.ts";

/** What a header carries unchanged. */
const HEADER_TEXT = /^[!-~]+( +[!-~]+)*$/;

/** A UUIDv7. The fleet can tell from its time that it is new, which saves a look-up. */
export function newIdempotencyKey(): string {
  // Pages served over plain HTTP have no `crypto.randomUUID`.
  const bytes = crypto.getRandomValues(new Uint8Array(10));
  const random = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  const time = Date.now().toString(16).padStart(12, "0");
  const variant = "89ab"[Number.parseInt(random.charAt(3), 16) % 4];
  return `${time.slice(0, 8)}-${time.slice(8)}-7${random.slice(0, 3)}-${variant}${random.slice(4, 7)}-${random.slice(7, 19)}`;
}

export function assertHeaderText(what: string, text: unknown): void {
  if (typeof text !== "string" || !HEADER_TEXT.test(text))
    throw new RequestError("invalid_request", `${what} must be printable ASCII text with no space at either end`);
}
