import { causesOf, taskErrorOf } from "../guest/errors.ts";

/** The model gateway or the provider refused a request, or did not finish its reply. */
export class ModelError extends Error {
  override name = "ModelError";
  /** The HTTP status of a refusal. */
  readonly status: number | undefined;
  /** The provider's or the gateway's own code, as in `context_length_exceeded`. */
  readonly code: unknown;

  constructor(message: string, { status, code }: { status?: number; code?: unknown } = {}) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export const isCausedBy = (name: string, thrown: unknown): boolean =>
  causesOf(thrown).some((error) => error.name === name);

export const messageOf = (thrown: unknown): string => taskErrorOf(thrown).message;
