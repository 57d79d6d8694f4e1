/** Every error code that callers can meet, with its HTTP status. */
const HTTP_STATUS = {
  invalid_request: 400,
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  unknown_agent: 404,
  unknown_skill: 404,
  session_busy: 409,
  session_faulty: 409,
  already_exists: 409,
  no_worker: 409,
  task_deleted: 410,
  limit_exceeded: 413,
  idempotency_conflict: 422,
  invalid_agent: 422,
  invalid_config: 422,
  inbox_full: 429,
  internal: 500,
  unavailable: 503,
  store_full: 503,
} as const;

export type ErrorCode = keyof typeof HTTP_STATUS;

/** A refusal as it travels between services. */
export interface Refusal {
  code: ErrorCode;
  message: string;
}

/** An error whose message is meant for the user and names the cause. */
export class DormouseError extends Error {
  override name = "DormouseError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

export const unknownAgent = (name: string): DormouseError =>
  new DormouseError("unknown_agent", `no agent named "${name}" is deployed`);

export const httpStatusOf = (code: ErrorCode): number => HTTP_STATUS[code];

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export const refusalOf = (error: unknown): Refusal => ({
  code: error instanceof DormouseError ? error.code : "internal",
  message: messageOf(error),
});

export const errorOf = ({ code, message }: Refusal): DormouseError => new DormouseError(code, message);
