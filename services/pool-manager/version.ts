import type { Logger } from "pino";
import { Broker } from "../../libs/egress/broker.ts";
import { parseConnect, parseEgress } from "../../libs/egress/rules.ts";
import { TelemetrySender } from "../../libs/egress/telemetry.ts";
import { StackMapper } from "../../libs/host/source-map.ts";
import { turnRulesOf } from "../../libs/host/turn-rules.ts";
import type { Config } from "../../libs/platform/config.ts";
import type { ServiceContext } from "../../libs/platform/service.ts";
import type { Address } from "../../libs/protocol/address.ts";
import type { Bundle, TaskError } from "../../libs/protocol/api.ts";
import type { AgentVersion } from "../../libs/protocol/manifest.ts";
import type { SandboxDeath, TurnRules } from "../../libs/session/messages.ts";
import { AgentSandbox } from "./agent-sandbox.ts";
import { AgentSecrets, secretNamesOf } from "./agent-secrets.ts";
import type { Death, GuestLink } from "./guest-link.ts";
import type { Sandboxes } from "./sandboxes.ts";

/** A turn that blocks a shared sandbox stops its neighbours too, so it gets its full time only once it is alone. */
const SHARED_BLOCKED_MS = 5000;
/** Decoded state takes several times the memory of its encoding, and turns need room too. */
const CACHE_SHARE_OF_MEMORY = 1 / 8;
/** Of a sandbox's limit. Its heap gives out before its memory does, so it is less than a node's. */
const NEAR_LIMIT = 0.7;
/** Of its states, what goes each time that a sandbox is seen near its limit. */
const RELIEF_SHARE = 1 / 3;

/** Whom a sandbox serves: all sessions, one session, or one turn. */
type Use = "shared" | "session" | "alone";

/** An agent's version on this node: its code, its way out, and its sandboxes. */
export class Version {
  readonly agent: AgentVersion;
  readonly broker: Broker;
  readonly telemetry: TelemetrySender;
  /** Undefined for an agent that declares none. */
  readonly secrets: AgentSecrets | undefined;
  readonly stacks: StackMapper;
  readonly rules: TurnRules;
  /** Turns that are using it or about to. */
  users = 0;
  lastUsedAt = performance.now();
  /** Told of the sessions whose state a sandbox has dropped, being near its limit. */
  onCrowdedOut: (addresses: Address[]) => void = () => {};
  readonly #code: string;
  readonly #pools: Sandboxes;
  readonly #config: Config;
  readonly #log: Logger;
  readonly #sandboxes = new Map<GuestLink, AgentSandbox>();
  /** Those that were started for one turn. */
  readonly #alone = new WeakSet<AgentSandbox>();
  /** A sandbox that the pool gave after the close would never be destroyed. */
  readonly #closing = new AbortController();
  #shared: AgentSandbox | Promise<AgentSandbox> | undefined;
  #offeredAt = 0;

  constructor(agent: AgentVersion, bundle: Bundle, pools: Sandboxes, { config, log, store }: ServiceContext) {
    this.agent = agent;
    const { egress, telemetry } = agent.manifest;
    if (secretNamesOf(agent.manifest).length > 0) {
      this.secrets = new AgentSecrets(agent, store, (granted) => {
        for (const sandbox of this.#sandboxes.values()) sandbox.send({ type: "secrets", granted });
      });
    }
    this.broker = new Broker(
      parseEgress([...egress, ...telemetry]),
      config.limits,
      undefined,
      this.secrets?.headersFor,
    );
    this.telemetry = new TelemetrySender(telemetry, this.broker, (problem) =>
      log.warn({ agent: agent.manifest.name }, "telemetry was not delivered: %s", this.#mask(problem)),
    );
    this.stacks = new StackMapper(bundle.source_map);
    this.rules = turnRulesOf(agent.manifest, config.budgets);
    this.#code = bundle.code;
    this.#pools = pools;
    this.#config = config;
    this.#log = log;
  }

  /** For a turn of the session `owner`, which gives it back with `release`. `signal` is called only if it must wait. */
  sandboxFor(owner: string, alone: boolean, signal: () => AbortSignal): AgentSandbox | Promise<AgentSandbox> {
    if (alone) return this.#take(signal(), "alone");
    if (this.agent.manifest.isolation !== "session") return this.#takeShared();
    return this.#take(signal(), "session", this.#keyOf(owner));
  }

  /** A turn has left it. */
  release(sandbox: AgentSandbox, owner: string): void {
    if (this.#alone.has(sandbox)) sandbox.link.destroy();
    else if (this.agent.manifest.isolation === "session") this.#pools.parkAgent(sandbox.link, this.#keyOf(owner));
  }

  pulse(): void {
    if (this.users > 0) this.secrets?.keepFresh();
    const isAtWork = this.users > 0 || this.lastUsedAt > this.#offeredAt;
    for (const sandbox of this.#sandboxes.values()) {
      sandbox.pulse();
      if (sandbox === this.#shared && isAtWork) void this.#pools.meter.sample(sandbox.link.sandbox, true);
    }
    if (this.lastUsedAt > this.#offeredAt) this.#offerShared();
  }

  /** Loads the code into the shared sandbox, if there is to be one, and counts as a use. */
  async warm(): Promise<void> {
    this.lastUsedAt = performance.now();
    if (this.agent.manifest.isolation !== "session") await this.#takeShared();
  }

  collectGarbage(): void {
    if (this.#shared instanceof AgentSandbox) this.#shared.collectGarbage();
  }

  /** No awake session has its state in the shared sandbox. */
  get isVacant(): boolean {
    return this.#shared instanceof AgentSandbox && this.#shared.isVacant;
  }

  /** Frees the shared sandbox's place in the pool, unless a turn is in it. Gives whether it did. */
  releaseShared(): boolean {
    if (!(this.#shared instanceof AgentSandbox) || this.#shared.isBusy || this.#shared.isDead) return false;
    this.#shared.link.destroy();
    this.#shared = undefined;
    return true;
  }

  close(): void {
    this.#closing.abort();
    for (const link of this.#sandboxes.keys()) link.destroy();
    void this.broker.close();
  }

  /** What a sandbox's death means for a turn that was alone in it. */
  explain({ cause, detail, stack }: Death): SandboxDeath {
    const failure = (code: TaskError["code"], name: string, message: string): TaskError =>
      this.stacks.map({ code, name, message, stack: stack && `${name}: ${message}\n${stack}` });
    if (cause === "memory") {
      const message = `the turn ran out of memory: it is over the limit sandbox.memoryBytes (${this.#config.sandbox.memoryBytes})`;
      return { cause, error: failure("limit_exceeded", "LimitError", message) };
    }
    if (cause === "blocked") {
      const message = `the turn ran without yielding for longer than the agent's limits.blockedTime (${this.agent.manifest.blockedTimeMs} ms)`;
      return { cause, error: failure("limit_exceeded", "LimitError", message) };
    }
    return {
      cause: "crash",
      error: failure("sandbox_crashed", "SandboxError", `the turn's sandbox ${detail}, time after time`),
    };
  }

  #mask(text: string): string {
    return this.secrets?.mask.text(text) ?? text;
  }

  /** A sandbox has one version loaded, so a session's own does not outlast a deploy. */
  #keyOf(owner: string): string {
    return `${this.agent.version} ${owner}`;
  }

  /** The sandbox that this version's sessions share. */
  #takeShared(): AgentSandbox | Promise<AgentSandbox> {
    if (this.#shared instanceof AgentSandbox && this.#shared.isDead) this.#shared = undefined;
    this.#shared ??= this.#take(this.#closing.signal, "shared").then(
      (sandbox) => {
        this.#shared = sandbox;
        this.#offerShared();
        return sandbox;
      },
      (error) => {
        this.#shared = undefined;
        throw error;
      },
    );
    return this.#shared;
  }

  /** A new offer goes last, so the shared sandbox that has been unused longest gives way first. */
  #offerShared(): void {
    this.#offeredAt = performance.now();
    const shared = this.#shared;
    if (shared instanceof AgentSandbox)
      this.#pools.offerAgent(shared.link, () => this.#shared === shared && this.releaseShared());
  }

  async #take(signal: AbortSignal, use: Use, key?: string): Promise<AgentSandbox> {
    const link = await this.#pools.takeAgent(this.agent, key, signal);
    return this.#sandboxes.get(link) ?? this.#load(link, use);
  }

  #load(link: GuestLink, use: Use): AgentSandbox {
    const alone = use === "alone";
    const { name, blockedTimeMs } = this.agent.manifest;
    const cacheBytes = this.#pools.usableBytes * CACHE_SHARE_OF_MEMORY;
    const sandbox = new AgentSandbox(
      link,
      use === "shared" ? Math.min(blockedTimeMs, SHARED_BLOCKED_MS) : blockedTimeMs,
      cacheBytes,
      parseConnect(this.agent.manifest.connect),
    );
    link.send({ type: "load", code: this.#code, limits: this.#config.limits, watch: alone });
    const fields = { agent: name, version: this.agent.version, sandbox_pid: link.sandbox.pid, alone };
    if (this.secrets) link.send({ type: "secrets", granted: this.secrets.granted });
    sandbox.onRequest = (message) => {
      if (message.type === "warning") this.#log.warn(fields, "%s", this.#mask(message.text));
      else link.send({ type: "masked", id: message.id, data: this.secrets?.mask.value(message.data) ?? message.data });
    };
    this.#log.info(fields, "a sandbox took an agent");
    this.#sandboxes.set(link, sandbox);
    if (alone) this.#alone.add(sandbox);
    if (use === "shared")
      this.#pools.meter.listen(link.sandbox, ({ memory_bytes, memory_limit_bytes }) => {
        if (memory_bytes < memory_limit_bytes * NEAR_LIMIT) return;
        this.onCrowdedOut(sandbox.forgetOldest(RELIEF_SHARE));
        sandbox.collectGarbage();
      });
    void link.exited.then(({ cause, detail }) => {
      this.#sandboxes.delete(link);
      if (cause !== "destroyed") this.#log.warn({ ...fields, cause }, `a sandbox ${detail}`);
    });
    return sandbox;
  }
}
