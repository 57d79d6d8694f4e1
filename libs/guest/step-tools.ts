import type { AgentDefinition } from "../sdk/agent.ts";
import type { StepTools } from "../sdk/steps.ts";
import type { NodeLink } from "./node-link.ts";
import { Owner } from "./owner.ts";
import type { Loan, Resources } from "./resources.ts";
import { lazily, secretsOf } from "./secrets.ts";
import type { Strand } from "./strand.ts";

export interface StepSupplies {
  agent: AgentDefinition;
  link: NodeLink;
  resources: Resources;
  /** The turn's number in its sandbox. */
  turn: number;
}

/** What a step's body may use, until `end` or the end of its turn. */
export function lendTools(
  strand: Strand,
  { agent, link, resources, turn }: StepSupplies,
): { tools: StepTools; end(): void } {
  const owner = new Owner(link, { strand, turn });
  const loans = new Map<string, Loan>();
  const requireRunning = (what: string): void => {
    if (owner.closed) throw new Error(`${what} cannot be used once its step has ended`);
  };
  const close = (cutOff: boolean): void => {
    if (owner.closed) return;
    forget();
    owner.cutOff = cutOff;
    owner.close();
    for (const loan of loans.values()) loan.giveBack(cutOff);
  };
  const forget = strand.timeline.onClose(() => close(true));

  const tools = {
    secrets: secretsOf(agent, (name) => {
      requireRunning(`the secret ${name}`);
      return link.secret(name);
    }),
    resources: lazily(Object.keys(agent.resources ?? {}), (name) => {
      requireRunning(`the resource ${name}`);
      const loan = loans.get(name) ?? resources.borrow(name);
      loans.set(name, loan);
      return loan.value;
    }),
  };
  return { tools, end: () => close(false) };
}
