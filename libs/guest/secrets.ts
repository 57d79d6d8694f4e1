import type { Secret } from "../protocol/store.ts";
import type { AgentDefinition } from "../sdk/agent.ts";

/** An object whose properties are worked out as they are read. Printing it reads none. */
export const lazily = (names: string[], read: (name: string) => unknown): Record<string, unknown> =>
  Object.defineProperties({}, Object.fromEntries(names.map((name) => [name, { get: () => read(name) }])));

/** The `secrets` that a step or a resource is given. */
export const secretsOf = (agent: AgentDefinition, named: (name: string) => Secret): Record<string, unknown> => {
  const uses: Record<string, unknown> = { ...(agent.secrets as object | undefined) };
  return lazily(Object.keys(uses), (name) => {
    if (uses[name] !== "steps") throw new Error(`the secret ${name} is added to requests, and not granted to steps`);
    const secret = named(name);
    if ("problem" in secret) throw new Error(secret.problem);
    return secret.value;
  });
};
