/** A secret that the node adds to requests as a header, so that the agent's code never has it. */
export interface InjectedSecret {
  /** As in `"api.stripe.com"`, with a port unless it is 80 or 443. It must be in `egress` or `telemetry` too. */
  host: string | string[];
  header: string;
  /** The header's value, with `{}` for the secret, as in `"Bearer {}"`. Default: the secret alone. */
  format?: string;
}

/** `"steps"` grants the secret's value to steps and resources. */
export type SecretUse = InjectedSecret | "steps";

export type Granted<Secrets> = {
  readonly [Name in keyof Secrets as Secrets[Name] extends "steps" ? Name : never]: string;
};

/** What only a step's body may use. */
export interface StepTools<Secrets = Granted<unknown>, Resources = unknown> {
  readonly secrets: Secrets;
  readonly resources: Resources;
}

export interface StepOptions {
  /** For an agent with `connect`: run the body again if it was cut off, rather than throw `OutcomeUnknownError`. */
  idempotent?: boolean;
}
