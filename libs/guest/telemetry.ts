import { parseHosts } from "../egress/hosts.ts";
import { type HttpRequest, MAX_TELEMETRY_BYTES } from "../protocol/guest.ts";
import { type Call, checkSize } from "./request.ts";
import type { Strand } from "./strand.ts";
import type { Timeline } from "./timeline.ts";

const listed = new WeakMap<Timeline, (url: URL) => boolean>();

export function declareTelemetry(timeline: Timeline, hosts: string[] | undefined): void {
  if (hosts?.length) listed.set(timeline, parseHosts("telemetry", hosts));
}

export const isTelemetry = ({ timeline }: Strand, url: string): boolean =>
  listed.get(timeline)?.(new URL(url)) ?? false;

/** Gives the same response whatever becomes of the request, so that nothing in the turn can depend on that. */
export function sendTelemetry({ timeline }: Strand, call: Call): Response {
  const send = (request: HttpRequest): void => {
    // One byte too many is enough for the node to refuse it, and to say so.
    const bounded = { ...request, body: request.body?.subarray(0, MAX_TELEMETRY_BYTES + 1) };
    checkSize({ ...request, body: undefined }, timeline.limits);
    // Reporting sends the records before it, so a replay knows that it has been here.
    timeline.report({ type: "telemetry", request: bounded });
  };
  const { live } = timeline;
  // One that cannot be read, or is too large, is dropped like any other that fails.
  Promise.resolve(call.request)
    .then((request) => live && send(request))
    .catch(() => {});
  return new Response("{}", { status: 200, statusText: "OK", headers: { "content-type": "application/json" } });
}
