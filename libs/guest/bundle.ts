import { compileFunction } from "node:vm";
import { BUNDLE_FILE } from "../protocol/guest.ts";
import type { AgentDefinition } from "../sdk/agent.ts";
import { agentRequire } from "./environment.ts";

/** An agent's code: compiled once, and evaluated for every turn so that no turn sees another's modules. */
export class Bundle {
  readonly #code: string;
  #compiled: ReturnType<typeof compileFunction> | undefined;

  constructor(code: string) {
    this.#code = code;
  }

  evaluate(): AgentDefinition {
    this.#compiled ??= compileFunction(this.#code, ["module", "exports", "require"], { filename: BUNDLE_FILE });
    const module: { exports: { default?: AgentDefinition } } = { exports: {} };
    this.#compiled.call(module.exports, module, module.exports, agentRequire);
    const agent = module.exports.default;
    if (typeof agent === "object" && agent !== null) return agent;
    throw new TypeError("the file has no agent: it needs `export default defineAgent({ … })`");
  }

  /** The definition as JSON, for the node to check. */
  describe(): string {
    const { input, ...rest } = this.evaluate();
    const schema = input === undefined ? undefined : "~standard" in Object(input) ? "schema" : "other";
    return JSON.stringify({ ...rest, input: schema }, (_key, value) =>
      typeof value === "function" ? "function" : value,
    );
  }
}
