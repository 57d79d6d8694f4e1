import { hash } from "node:crypto";
import { randomText } from "./random.ts";

const TRACEPARENT = /^(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(?:$|-)/;

export const TRACE_ID = /^[0-9a-f]{32}$/;

/** The caller's W3C trace id, or a new one: the standard says to ignore a `traceparent` that is malformed. */
export function traceIdFrom(traceparent: string | undefined): string {
  return (traceparent && TRACEPARENT.exec(traceparent)?.[1]) || randomText(16, "hex");
}

/** A trace id for work that no caller started, the same whenever it is made. */
export const traceIdFor = (name: string): string => hash("sha256", name, "hex").slice(0, 32);
