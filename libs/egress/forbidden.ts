import { Exchange } from "../http/exchange.ts";
import type { ResponsePart } from "../protocol/records.ts";

/** The egress rules forbid the request; the agent sees a 403. */
export class Forbidden extends Error {}

function forbiddenPart(detail: string): ResponsePart {
  const problem = { type: "about:blank", title: "Forbidden", status: 403, code: "egress_refused", detail };
  return {
    head: { status: 403, statusText: "Forbidden", headers: [["content-type", "application/problem+json"]] },
    data: Buffer.from(JSON.stringify(problem)),
    done: true,
  };
}

export class RuledExchange extends Exchange {
  override fail(error: unknown): void {
    if (error instanceof Forbidden) this.end(forbiddenPart(error.message));
    else super.fail(error);
  }
}
