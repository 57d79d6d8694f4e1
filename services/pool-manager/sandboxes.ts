import type { Logger } from "pino";
import type { Config } from "../../libs/platform/config.ts";
import { messageOf } from "../../libs/protocol/errors.ts";
import type { AgentVersion, DriverName } from "../../libs/protocol/manifest.ts";
import type { SandboxDriver } from "../../libs/sandbox/driver.ts";
import { openDriver } from "../../libs/sandbox/drivers.ts";
import type { Raise } from "../../libs/sandbox/pool.ts";
import { CodeSandbox } from "../../libs/workspace/code-sandbox.ts";
import { GuestLink } from "./guest-link.ts";
import { Pools, type User } from "./pools.ts";
import type { Resources } from "./resources/resources.ts";
import type { SandboxMeter } from "./resources/sandbox-meter.ts";
import { type Choices, type CodeLimits, codeLimitsOf, type Kind, type Plan, planOf } from "./sandbox-plans.ts";

const KINDS: Kind[] = ["agent", "code"];
/** The node itself and other sandboxes need the rest. */
const MOST_OF_NODE = 0.6;

/** A version, which need not be registered yet. */
type Agent = Pick<AgentVersion, "tenant" | "manifest">;

type Chooser = { manifest: Choices };

const STANDARD: Chooser = { manifest: {} };

const userOf = ({ tenant, manifest }: Agent): User => ({ tenant, path: `${tenant}.${manifest.name}` });

/** Every sandbox of this node. What the node lacks is refused as `invalid_config`, never replaced by something else. */
export class Sandboxes {
  readonly meter: SandboxMeter;
  /** What an agent sandbox can count on: its limit, or less on a small node. */
  readonly usableBytes: number;
  readonly #config: Config;
  readonly #log: Logger;
  readonly #pools: { agent: Pools<GuestLink>; code: Pools<CodeSandbox> };
  readonly #drivers = new Map<DriverName, Promise<SandboxDriver>>();
  readonly #plans = { agent: new WeakMap<Chooser, Plan>(), code: new WeakMap<Chooser, Plan>() };
  readonly #ids = new WeakMap<CodeSandbox, string>();

  private constructor(config: Config, { meter, machine }: Resources, log: Logger) {
    this.meter = meter;
    this.usableBytes = Math.min(config.sandbox.memoryBytes, Math.floor(machine.memoryLimitBytes * MOST_OF_NODE));
    this.#config = config;
    this.#log = log;
    const { startTimeMs, reapTimeMs, maxPoolsPerTenant } = config.sandbox;
    const optionsFor = (kind: Kind, { minIdle, maxTotal }: Config["sandbox" | "codeSandbox"]) => ({
      sizes: { minIdle, maxTotal, startTimeMs, reapTimeMs, maxWaiting: config.node.maxTurns },
      standard: this.#planOf(kind, STANDARD),
      keepsStandard: kind === "agent",
      maxPerTenant: maxPoolsPerTenant,
      driverNamed: (name: DriverName) => this.#driverNamed(name),
      log,
    });
    this.#pools = {
      agent: new Pools({
        ...optionsFor("agent", config.sandbox),
        open(sandbox, plan) {
          meter.watch(sandbox, plan);
          return GuestLink.open(sandbox, config.limits);
        },
      }),
      code: new Pools({
        ...optionsFor("code", config.codeSandbox),
        open: async (sandbox, plan) => {
          meter.watch(sandbox, plan);
          const opened = await CodeSandbox.open(sandbox, plan.spec.limits);
          this.#ids.set(opened, sandbox.id);
          return opened;
        },
      }),
    };
  }

  /** Resolves when the first agent sandbox is ready. */
  static async open(config: Config, resources: Resources, log: Logger): Promise<Sandboxes> {
    const sandboxes = new Sandboxes(config, resources, log);
    await sandboxes.#pools.agent.warm(sandboxes.#planOf("agent", STANDARD));
    // Opening it removes the orphans of an earlier run.
    sandboxes.#driverNamed(config.codeSandbox.driver).catch((error) => {
      log.warn({ reason: messageOf(error) }, "the driver in codeSandbox.driver does not work");
    });
    return sandboxes;
  }

  /** Of the node's own choosing, for code whose choice is not known yet. */
  takeStandard(signal: AbortSignal): Promise<GuestLink> {
    return this.#pools.agent.take(this.#planOf("agent", STANDARD), undefined, signal);
  }

  /** With an owner, its parked one if there is one. */
  async takeAgent(agent: Agent, owner: string | undefined, signal: AbortSignal): Promise<GuestLink> {
    return this.#pools.agent.take(this.#planOf("agent", agent), userOf(agent), signal, owner);
  }

  parkAgent(link: GuestLink, owner: string): void {
    this.#pools.agent.park(link, owner);
  }

  offerAgent(link: GuestLink, onWanted: () => boolean): void {
    this.#pools.agent.offer(link, onWanted);
  }

  /** The owner's parked one if it fits this agent's choice, else a fresh one. */
  async takeCode(agent: Agent, owner: string, signal: AbortSignal): Promise<CodeSandbox> {
    return this.#pools.code.take(this.#planOf("code", agent), userOf(agent), signal, owner);
  }

  parkCode(sandbox: CodeSandbox, owner: string): void {
    this.#pools.code.park(sandbox, owner);
  }

  /** After answering true, the owner parks or destroys it. Gives a function that withdraws the offer. */
  offerCode(sandbox: CodeSandbox, onWanted: () => boolean): () => void {
    return this.#pools.code.offer(sandbox, onWanted);
  }

  codeLimitsOf({ manifest }: Agent): CodeLimits {
    return codeLimitsOf(manifest, this.#config);
  }

  /** Fetches the images of the sandboxes that it declares and starts their pools. Rejects if one cannot be had. */
  async warm(agent: Agent): Promise<void> {
    const kinds = KINDS.filter((kind) => agent.manifest[`${kind}Sandbox`]);
    const plans = kinds.map((kind) => this.#planOf(kind, agent));
    await Promise.all(plans.map((plan) => this.#pools[plan.spec.kind].warm(plan, userOf(agent))));
  }

  async raiseCode(agent: Agent, raise: Raise): Promise<void> {
    await this.#pools.code.raise(this.#planOf("code", agent), userOf(agent), raise);
  }

  /** Destroys the least recently used parked sandbox of each pool. Gives how many they were, and their memory. */
  dropParked(): { count: number; bytes: number } {
    const ids = [
      ...this.#pools.agent.dropParked().map((link) => link.sandbox.id),
      ...this.#pools.code.dropParked().map((sandbox) => this.#ids.get(sandbox) as string),
    ];
    return { count: ids.length, bytes: ids.reduce((sum, id) => sum + this.meter.memoryBytesOf(id), 0) };
  }

  /** Of one agent, only these versions are still in use. The pools that only its others wanted drain. */
  keepOnly(agentPath: string, versions: Agent[]): void {
    for (const kind of KINDS) {
      const plans = versions.flatMap((version) => {
        try {
          return this.#planOf(kind, version);
        } catch {
          // It has no pool on this node.
          return [];
        }
      });
      this.#pools[kind].keepOnly(agentPath, plans);
    }
  }

  counts(): Record<string, number> {
    const [agent, code] = [this.#pools.agent.counts(), this.#pools.code.counts()];
    return {
      idle_sandboxes: agent.idle,
      used_sandboxes: agent.taken,
      parked_sandboxes: agent.parked,
      idle_code_sandboxes: code.idle,
      used_code_sandboxes: code.taken,
      parked_code_sandboxes: code.parked,
      waiting_for_sandboxes: agent.waiting + code.waiting,
    };
  }

  async close(): Promise<void> {
    await Promise.all(KINDS.map((kind) => this.#pools[kind].close()));
  }

  #planOf(kind: Kind, agent: Chooser): Plan {
    const plan = this.#plans[kind].get(agent) ?? planOf(kind, agent.manifest, this.#config, this.usableBytes);
    this.#plans[kind].set(agent, plan);
    return plan;
  }

  /** One that failed is tried again, since its engine may have been started meanwhile. */
  #driverNamed(name: DriverName): Promise<SandboxDriver> {
    let driver = this.#drivers.get(name);
    if (!driver) {
      const { docker, rootFolders } = this.#config;
      driver = openDriver(name, { docker, rootFolders }, this.#log);
      this.#drivers.set(name, driver);
      driver.catch(() => this.#drivers.delete(name));
    }
    return driver;
  }
}
