import { Encoder } from "@msgpack/msgpack";
import { FORMAT_VERSION } from "../protocol/subjects.ts";
import { jsonTextOf, toWireValue } from "../state/json.ts";

/** Above the deepest value that `limits.nesting` can be set to allow. */
const MAX_DEPTH = 10_000;

const encoder = new Encoder({ ignoreUndefined: true, maxDepth: MAX_DEPTH });

/** A message for programs on NATS, in JSON or MessagePack. */
export function encodePublic(body: object, json: boolean | undefined): Uint8Array {
  const message = { v: FORMAT_VERSION, ...body };
  if (json) return Buffer.from(jsonTextOf(message));
  return Buffer.from(encoder.encodeSharedRef(toWireValue(message)));
}
