/** A call to another agent was refused, or its task failed or was cancelled. */
export class CallError extends Error {
  override name = "CallError";
  readonly agent: string;
  /** The task's error code, a refusal's code such as `unknown_agent`, or `call_cycle`. */
  readonly code: string;

  constructor(agent: string, code: string, message: string) {
    super(`the call to ${agent} failed (${code}): ${message}`);
    this.agent = agent;
    this.code = code;
  }

  // Each turn evaluates its own copy of this class, and the runtime has another.
  static override [Symbol.hasInstance](value: unknown): boolean {
    return (value as Error | undefined)?.name === "CallError";
  }
}
