/**
 * A request or step that is not safe to repeat was cut off, so nobody knows whether it took effect. The turn's further
 * unsafe requests to that route, or steps of that name, fail this way until its code calls `ctx.resolve(error)`.
 */
export class OutcomeUnknownError extends Error {
  override name = "OutcomeUnknownError";
  /** Method, origin and path, as in `POST https://api.example.com/refunds`; or `step: ` and its name. */
  readonly route: string;

  constructor(route: string, reason = "its node was lost while the request was in flight") {
    super(`the outcome of ${route} is unknown: ${reason}`);
    this.route = route;
  }

  // Each turn evaluates its own copy of this class, and the runtime has another.
  static override [Symbol.hasInstance](value: unknown): boolean {
    return (value as Error | undefined)?.name === "OutcomeUnknownError";
  }
}
