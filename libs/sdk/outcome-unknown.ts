/**
 * A request that is not safe to repeat was cut off by the loss of its node, so nobody knows whether it took effect.
 * The turn's further unsafe requests to the same route fail this way until its code calls `ctx.resolve(error)`.
 */
export class OutcomeUnknownError extends Error {
  override name = "OutcomeUnknownError";
  /** Method, origin and path, as in `POST https://api.example.com/refunds`. */
  readonly route: string;

  constructor(route: string) {
    super(`the outcome of ${route} is unknown: its node was lost while the request was in flight`);
    this.route = route;
  }

  // Each turn evaluates its own copy of this class, and the runtime has another.
  static override [Symbol.hasInstance](value: unknown): boolean {
    return (value as Error | undefined)?.name === "OutcomeUnknownError";
  }
}
