import type { AgentDefinition } from "../sdk/agent.ts";

class MigrationError extends Error {
  override name = "MigrationError";
}

/** Gives a stored state in the form that the agent's code expects. It is given a copy, so a failure changes nothing. */
export async function migrated(agent: AgentDefinition, stored: unknown, from: number, to: number): Promise<unknown> {
  const refusal = (problem: string, cause?: unknown): MigrationError =>
    new MigrationError(`the session's state has stateVersion ${from} and the agent ${to}, and ${problem}`, { cause });
  const { migrate } = agent;
  if (from > to) throw refusal("older code cannot read it: deploy the newer agent again, or rewind the session");
  if (!migrate) throw refusal('it has no `migrate`: write one, or set `migrate: "afresh"` to drop the old state');
  if (migrate === "afresh") return agent.state ? agent.state() : {};
  try {
    const result = await migrate.call(agent, stored, from);
    if (result === undefined) throw new TypeError("it returned nothing");
    return agent.deserialize ? agent.deserialize(result) : result;
  } catch (cause) {
    throw refusal("its `migrate` failed, so the state is as it was", cause);
  }
}
