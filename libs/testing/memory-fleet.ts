import { type Address, addressOf, partsOf } from "../protocol/address.ts";
import { firstRunOf } from "../protocol/cron.ts";
import { DormouseError, type Refusal } from "../protocol/errors.ts";
import { isRefusal, type Verdict } from "../protocol/fleet.ts";
import { isJob } from "../protocol/jobs.ts";
import { DEFAULT_LIMITS } from "../protocol/limits.ts";
import { NO_INPUT } from "../protocol/payload.ts";
import type { Posted, Purpose } from "../protocol/records.ts";
import { type TaskKey, taskIdOf, taskKeyFor } from "../protocol/task-key.ts";
import { traceIdFor } from "../protocol/trace.ts";
import { type HandlerOptions, Handlers } from "./handlers.ts";
import type { LoadedAgent } from "./loaded-agent.ts";
import { memoryPacks } from "./memory-files.ts";
import { sendJob } from "./memory-jobs.ts";
import { MemoryRouter } from "./memory-router.ts";
import { MemorySession, type Message, type Outside } from "./memory-session.ts";
import { VirtualTime } from "./virtual-time.ts";

const unknownAgent = (name: string): Refusal => ({
  code: "unknown_agent",
  message: `no agent named "${name}" is deployed: give its file to testAgent in \`others\``,
});

/** A test's sessions, and the messages between them. */
export class MemoryFleet {
  readonly time: VirtualTime;
  readonly handlers: Handlers;
  readonly #agents: Map<string, LoadedAgent>;
  readonly #sessions = new Map<Address, MemorySession>();
  readonly #outside: Outside;
  readonly #router: MemoryRouter;
  #messages = 0;

  constructor(agents: LoadedAgent[], options: HandlerOptions, now: number) {
    this.time = new VirtualTime(
      now,
      agents.map(({ guest }) => guest),
    );
    this.handlers = new Handlers(options, this.time);
    this.#agents = new Map(agents.map((agent) => [agent.manifest.name, agent]));
    this.#router = new MemoryRouter(agents, (agent, sessionId) => this.session(agent, sessionId));
    this.#outside = {
      packs: memoryPacks(),
      handlers: this.handlers,
      fetch: (...args) => (isJob(args[1].request.url) ? sendJob(...args) : this.handlers.fetch(...args)),
      post: ({ address }, message) => this.#post(address, message),
    };
    for (const { manifest } of agents) {
      for (const { name, session, input, ...cron } of manifest.crons) {
        const purpose: Purpose = { kind: "schedule", name, at: firstRunOf(cron, now), cron };
        this.send(this.session(manifest.name, session).address, purpose, Buffer.from(input));
      }
    }
  }

  session(name: string, sessionId: string): MemorySession {
    const agent = this.#agents.get(name);
    if (!agent) throw new DormouseError("unknown_agent", unknownAgent(name).message);
    const address = addressOf({ tenant: "test", agent: name, sessionId }, DEFAULT_LIMITS);
    const session = this.#sessions.get(address) ?? new MemorySession(address, agent, this.time, this.#outside);
    this.#sessions.set(address, session);
    return session;
  }

  /** The session that a task for this skill would go to now. */
  sessionFor(skill: string, session: string | undefined): MemorySession {
    return this.#router.choose({ skill, session, agents: [...this.#agents.keys()] }, undefined);
  }

  /** A message from the test itself. Gives its key. */
  send(to: Address, purpose: Purpose, input: Uint8Array, onVerdict?: (verdict: Verdict) => void): TaskKey {
    const key = taskKeyFor(to, `message ${++this.#messages}`);
    this.deliver(to, { key, trace: traceIdFor(key), input, purpose }, onVerdict);
    return key;
  }

  deliver(to: Address, message: Message, onVerdict?: (verdict: Verdict) => void): void {
    this.time.at(this.time.now, () => {
      const { agent, sessionId } = partsOf(to);
      if (!this.#agents.has(agent)) return onVerdict?.(unknownAgent(agent));
      const session = this.session(agent, sessionId);
      let { purpose } = message;
      if (purpose?.kind === "task") purpose = { ...purpose, busy: purpose.busy ?? session.agent.manifest.busy };
      session.dispatch({ ...message, purpose }, onVerdict);
    });
  }

  async close(): Promise<void> {
    for (const session of this.#sessions.values()) session.abandon();
    await Promise.all([...this.#agents.values()].map(({ guest }) => guest.close()));
  }

  /** The sender hears of a refusal, and of the receipt of a `send`. */
  #post(from: Address, { to: target, key, trace, purpose, site, data = NO_INPUT }: Posted): void {
    const route = typeof target === "string" ? target : this.#router.route(key, target, from);
    const to = typeof route === "string" ? route : "";
    const onVerdict = (verdict: Verdict): void => {
      const error = isRefusal(verdict) ? verdict : undefined;
      if (!site || !(error || (purpose.kind === "task" && !purpose.caller))) return;
      const input = Buffer.from(JSON.stringify({ taskId: taskIdOf(to, key), sessionId: partsOf(to).sessionId }));
      this.deliver(from, { key: site.key, trace, input, purpose: { kind: "answer", effect: site.effect, error } });
    };
    if (typeof route === "string") this.deliver(to, { key, trace, purpose, input: data }, onVerdict);
    else onVerdict(route);
  }
}
