import crypto from "node:crypto";
import { createRequire, isBuiltin } from "node:module";
import { MODEL_VARIABLES } from "../protocol/models.ts";
import { installClock } from "./clock.ts";
import { currentStrand, releaseStoragesWithTurns } from "./current.ts";
import { taskErrorOf } from "./errors.ts";
import { journaledFetch } from "./fetch.ts";
import { installConsole } from "./log.ts";
import { journaledClient } from "./node-http.ts";
import { cryptoRandomness, installRandomness } from "./random.ts";
import { real } from "./real.ts";
import { timeoutSignal, timerPromises, timers } from "./timers.ts";

const nodeRequire = createRequire("/");

const replacedModules = new Map<string, unknown>([
  ["timers", { ...timers, promises: timerPromises }],
  ["timers/promises", timerPromises],
  ["crypto", { ...crypto, ...cryptoRandomness }],
  ["module", { ...nodeRequire("node:module"), createRequire: () => agentRequire }],
]);

function builtin(name: string): unknown {
  // Made on first use: most agents never need Node's HTTP client, and it takes time and memory to load.
  if ((name === "http" || name === "https") && !replacedModules.has(name)) {
    replacedModules.set(name, { ...nodeRequire(name), ...journaledClient(nodeRequire("http"), `${name}:`) });
  }
  return replacedModules.get(name) ?? nodeRequire(`node:${name}`);
}

/** The bundle's `require`. */
export function agentRequire(name: string): unknown {
  if (isBuiltin(name)) return builtin(name.replace(/^node:/, ""));
  const message = `Cannot find module '${name}': only what the bundler could see at deploy time is in the sandbox`;
  throw Object.assign(new Error(message), { code: "MODULE_NOT_FOUND" });
}

/** An error that nothing caught fails the turn that it came from, and no other. */
function failCurrentTurn(thrown: unknown): void {
  currentStrand()?.timeline.fail(taskErrorOf(thrown));
}

/** Node has left a microtask's context by the time that it reports its error. */
function queueInTurn(task: () => void): void {
  real.queueMicrotask(() => {
    try {
      task();
    } catch (thrown) {
      failCurrentTurn(thrown);
    }
  });
}

/** Makes everything that ordinary code can observe either journaled or repeatable. */
export function installEnvironment(): void {
  // Node loads its fetch classes on first use, and that must not read some turn's clock or dice.
  void new Response("").headers;
  installClock();
  installRandomness();
  installConsole();
  releaseStoragesWithTurns();
  Object.assign(globalThis, timers, { fetch: journaledFetch, queueMicrotask: queueInTurn });
  // The trace exporter of @openai/agents outlives its turn, and has only the placeholder key to send.
  Object.assign(process.env, MODEL_VARIABLES, { OPENAI_AGENTS_DISABLE_TRACING: "1" });
  AbortSignal.timeout = timeoutSignal;
  Object.assign(process, {
    getBuiltinModule: (name: string) => (isBuiltin(name) ? agentRequire(name) : undefined),
    exit(code = 0): never {
      const error = new Error(`the agent called process.exit(${code})`);
      failCurrentTurn(error);
      throw error;
    },
  });
  process.on("uncaughtException", failCurrentTurn);
  process.on("unhandledRejection", failCurrentTurn);
  // Node prints a warning once per process, so a replay would not log what the first run did.
  process.removeAllListeners("warning");
  Error.stackTraceLimit = 30;
}
