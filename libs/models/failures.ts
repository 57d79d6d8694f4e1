import { STATUS_CODES } from "node:http";
import type { Protocol } from "../platform/settings-models.ts";
import type { ResponsePart } from "../protocol/records.ts";

export type Head = NonNullable<ResponsePart["head"]>;

/** An error response, of a provider or our own, that the agent gets if nothing else works. */
export interface Failure {
  head: Head;
  data: Buffer;
}

const ERROR_TYPES: Record<number, string> = {
  400: "invalid_request_error",
  404: "not_found_error",
  405: "invalid_request_error",
  429: "rate_limit_error",
};

export const headerOf = (headers: [string, string][], wanted: string): string | undefined =>
  headers.find(([name]) => name.toLowerCase() === wanted)?.[1];

/** Why the model gateway itself does not serve a call. */
export class ModelError extends Error {
  readonly status: number;
  readonly code: string;

  constructor(status: number, code: string, message: string) {
    super(message);
    this.status = status;
    this.code = code;
  }

  /** In the shape that the protocol's SDKs read. */
  toFailure(protocol: Protocol): Failure {
    const { status, code, message } = this;
    const type = ERROR_TYPES[status] ?? "api_error";
    const body =
      protocol === "anthropic"
        ? { type: "error", error: { type, message } }
        : { error: { message, type, param: null, code } };
    return {
      head: { status, statusText: STATUS_CODES[status] ?? "", headers: [["content-type", "application/json"]] },
      data: Buffer.from(JSON.stringify(body)),
    };
  }
}

export const badRequest = (message: string): ModelError => new ModelError(400, "invalid_request", message);

/** An agent's text, fit for a message. */
export const quoted = (text: string): string => JSON.stringify(text.slice(0, 200));
