import type { Duration } from "../protocol/duration.ts";
import { isCausedBy } from "./errors.ts";
import type { ChatHost } from "./host.ts";
import { isObject, textOf } from "./text.ts";

/** A call as its events show it. */
export interface ShownCall {
  id: string;
  tool: string;
  arguments: unknown;
}

/** Asks the session's subscribers about a call, and throws unless the answer is an explicit yes. */
export async function requireApproval(host: ChatHost, call: ShownCall, timeout: Duration | undefined): Promise<void> {
  // The name goes into a URL's path as it is. Nothing in it comes from the model, so one yes cannot serve two calls.
  const signal = `approval-${call.id.replace(/[^\w-]/g, "-")}`;
  host.emit("chat.approval", { ...call, signal });
  const { data } = await host.waitFor(signal, { timeout }).catch((error: unknown) => {
    throw isCausedBy("TimeoutError", error) ? new Error("nobody approved this call in time, so it did not run") : error;
  });
  const { approved, reason } = isObject(data) ? data : { approved: false, reason: "" };
  if (approved === true) return;
  const why = textOf(reason);
  throw new Error(`this call was rejected, so it did not run${why && `. The reason given: ${why}`}`);
}
