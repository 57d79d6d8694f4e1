import type { Random } from "../random.ts";

export const SESSIONS = ["s0", "s1", "s2"];
const TOOL_MS = 180_000;
/** Two results of this size leave less room in a commit than the next record takes. */
const FILLER_BYTES = 130_850;

/** A task's input: what its turn does, one thing after another. */
export function scriptOf(random: Random, depth = 0) {
  const call = (agent) => [
    { kind: "call", agent, session: random.pick(SESSIONS), script: scriptOf(random, depth + 1) },
  ];
  const filler = { kind: "step", ms: 0, bytes: FILLER_BYTES };
  const choices = [
    () => [{ kind: "signal", name: "go" }],
    () => [{ kind: "signal", name: "go", ms: random.below(4000) }],
    () => [{ kind: "sleep", ms: random.below(4000) }],
    () => [{ kind: "receive", ms: random.below(4000) }],
    () => [{ kind: "step", ms: random.percent(10) ? TOOL_MS : random.below(500), bytes: 1 }],
    () => (depth < 2 ? call("agent") : []),
    () => (depth < 2 ? [filler, filler, ...call(random.pick(["agent", "undeclared"]))] : []),
  ];
  return Array.from({ length: 1 + random.below(3) }, () => random.pick(choices)()).flat();
}

export const encodeScript = (script): Buffer => Buffer.from(JSON.stringify(script));

/** Runs a script in a sandbox, skipping what the history has. The effect of its nth action is n. */
export class ScriptedGuest {
  readonly #sandbox;
  readonly #script;
  readonly #history;
  #effect = 0;
  #parts = 0;
  #stopped = false;

  constructor(sandbox, input: Uint8Array, history) {
    this.#sandbox = sandbox;
    this.#script = JSON.parse(Buffer.from(input).toString());
    this.#history = history;
    sandbox.later(0, () => this.#next());
  }

  receive(): void {
    this.#parts++;
    this.#see();
  }

  interrupt(error): void {
    this.#stopped = true;
    this.#sandbox.say({ type: "end", error });
  }

  #has(type: string): boolean {
    return this.#history.some((it) => it.type === type && Number(it.effect ?? it.step) === this.#effect);
  }

  #see(): void {
    if (this.#stopped) return;
    const effect = this.#effect;
    if (!this.#has("seen")) this.#sandbox.say({ type: "seen", effect });
    if (this.#script[effect - 1].kind === "receive") this.#sandbox.say({ type: "reply", effect, data: Buffer.of() });
    this.#next();
  }

  #next(): void {
    if (this.#stopped) return;
    const { say, now } = this.#sandbox;
    const action = this.#script[this.#effect++];
    if (!action) say({ type: "end", output: Buffer.of() });
    else if (this.#has("stepped")) this.#next();
    else if (this.#has("responded")) this.#see();
    else if (action.kind === "step") this.#step(action);
    else {
      const { ms, script, ...ask } = action;
      const until = ms === undefined ? undefined : now() + ms;
      const data = script && encodeScript(script);
      say({ type: "ask", effect: this.#effect, scope: "", hash: "", ask: { ...ask, until }, data });
      say({ type: "waiting", parts: this.#parts });
    }
  }

  #step({ ms, bytes }): void {
    const { say, later, onStep } = this.#sandbox;
    onStep(this.#effect, ms === TOOL_MS);
    const finish = (): void => {
      if (this.#stopped) return;
      say({ type: "stepped", step: String(this.#effect), data: new Uint8Array(bytes) });
      this.#next();
    };
    if (ms === 0) finish();
    else later(ms, finish);
  }
}
