import { compileFunction } from "node:vm";
import { BUNDLE_FILE } from "../protocol/guest.ts";
import type { AgentDefinition } from "../sdk/agent.ts";
import { agentRequire } from "./environment.ts";
import { networkModules } from "./network.ts";
import { currentStep } from "./owner.ts";

/** What stands in for some of Node's modules, by name. */
export type Modules = Record<string, () => unknown>;

type Compiled = ReturnType<typeof compileFunction>;

const requireWith =
  (modules: Modules) =>
  (name: string): unknown => {
    const bare = String(name).replace(/^node:/, "");
    return Object.hasOwn(modules, bare) ? modules[bare]?.() : agentRequire(name);
  };

const requireInTurn = requireWith(networkModules(currentStep));

function agentOf(compiled: Compiled, require: (name: string) => unknown): AgentDefinition {
  const module: { exports: { default?: AgentDefinition } } = { exports: {} };
  compiled.call(module.exports, module, module.exports, require);
  const agent = module.exports.default;
  if (typeof agent === "object" && agent !== null) return agent;
  throw new TypeError("the file has no agent: it needs `export default defineAgent({ … })`");
}

/** An agent's code: compiled once, and evaluated for every turn so that no turn sees another's modules. */
export class Bundle {
  readonly #code: string;
  #compiled: Compiled | undefined;

  constructor(code: string) {
    this.#code = code;
  }

  evaluate(): AgentDefinition {
    this.#compiled ??= this.#compile([]);
    return agentOf(this.#compiled, requireInTurn);
  }

  /** A copy whose code finds these globals and modules, whichever turn calls it. */
  evaluateWith(globals: object, modules: Modules): AgentDefinition {
    return agentOf(this.#compile([globals]), requireWith(modules));
  }

  /** The definition as JSON, for the node to check. */
  describe(): string {
    const { input, ...rest } = this.evaluate();
    const schema = input === undefined ? undefined : "~standard" in Object(input) ? "schema" : "other";
    return JSON.stringify({ ...rest, input: schema }, (_key, value) =>
      typeof value === "function" ? "function" : value,
    );
  }

  #compile(contextExtensions: object[]): Compiled {
    return compileFunction(this.#code, ["module", "exports", "require"], { filename: BUNDLE_FILE, contextExtensions });
  }
}
