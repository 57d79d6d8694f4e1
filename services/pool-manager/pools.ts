import type { Logger } from "pino";
import { DormouseError, messageOf } from "../../libs/protocol/errors.ts";
import type { DriverName } from "../../libs/protocol/manifest.ts";
import type { Sandbox, SandboxDriver } from "../../libs/sandbox/driver.ts";
import { type PoolCounts, type PoolSizes, type Raise, WarmPool } from "../../libs/sandbox/pool.ts";
import { type Pooled, unlessAborted } from "../../libs/sandbox/pool-item.ts";
import type { Plan } from "./sandbox-plans.ts";

interface PoolsOptions<T> {
  sizes: PoolSizes;
  /** The plan of an agent that chooses nothing. Its pool counts against no tenant. */
  standard: Plan;
  /** Whether that pool keeps its minimum when nobody uses it. */
  keepsStandard: boolean;
  maxPerTenant: number;
  driverNamed(name: DriverName): Promise<SandboxDriver>;
  /** Resolves once the program inside answers. */
  open(sandbox: Sandbox, plan: Plan): Promise<T>;
  log: Logger;
}

/** An agent, whatever its version. */
export interface User {
  tenant: string;
  path: string;
}

interface Entry<T extends Pooled> {
  plan: Plan;
  /** The one that it counts against. */
  tenant: string | undefined;
  /** The paths of the agents that want it. */
  users: Set<string>;
  opening: Promise<WarmPool<T>>;
  /** Once its driver and image are there. */
  pool?: WarmPool<T>;
}

function cannotBeHad({ driver, spec: { kind, image } }: Plan, cause: unknown): DormouseError {
  const what = `${kind} sandboxes on ${driver}${image ? ` with the image ${image}` : ""}`;
  return new DormouseError("invalid_config", `the node cannot run ${what}: ${messageOf(cause)}`, { cause });
}

/** The pools of one kind of sandbox, one for each plan. A pool exists from its first use until it has emptied. */
export class Pools<T extends Pooled> {
  readonly #options: PoolsOptions<T>;
  readonly #entries = new Map<string, Entry<T>>();
  /** Those that are no longer in use, but may still have sandboxes that their owners are letting go. */
  readonly #leaving = new Set<WarmPool<T>>();
  #closed = false;

  constructor(options: PoolsOptions<T>) {
    this.#options = options;
  }

  /** Resolves once one has started, which proves that the plan can be had. */
  async warm(plan: Plan, user?: User): Promise<void> {
    const entry = this.#entryFor(plan, user);
    const pool = await entry.opening;
    await pool.fill().catch((error) => this.#fail(entry, error));
  }

  async raise(plan: Plan, user: User, raise: Raise): Promise<void> {
    const entry = this.#entryFor(plan, user);
    const pool = await entry.opening;
    if (!pool.hasWorked) await pool.fill().catch((error) => this.#fail(entry, error));
    pool.raise(raise);
  }

  /** Destroys the least recently used parked sandbox of each pool, and gives them. */
  dropParked(): T[] {
    return this.#pools().flatMap((pool) => pool.dropParked() ?? []);
  }

  async take(plan: Plan, user: User | undefined, signal: AbortSignal, owner?: string): Promise<T> {
    const entry = this.#entryFor(plan, user);
    if (owner !== undefined) for (const other of this.#entries.values()) if (other !== entry) other.pool?.evict(owner);
    const pool = entry.pool ?? (await unlessAborted(entry.opening, signal));
    try {
      return await pool.take(signal, owner);
    } catch (error) {
      signal.throwIfAborted();
      return this.#fail(entry, error);
    }
  }

  park(item: T, owner: string): void {
    const pool = this.#holderOf(item);
    if (pool) pool.park(item, owner);
    else item.destroy();
  }

  offer(item: T, onWanted: () => boolean): () => void {
    return this.#holderOf(item)?.offer(item, onWanted) ?? (() => {});
  }

  /** The agent now wants only these. A pool that no agent wants any more drains. */
  keepOnly(path: string, plans: Plan[]): void {
    for (const entry of this.#entries.values()) {
      if (plans.some(({ key }) => key === entry.plan.key) || !entry.users.delete(path)) continue;
      if (entry.users.size === 0 && !this.#isKept(entry.plan)) entry.pool?.drain();
    }
  }

  counts(): PoolCounts {
    const total = { starting: 0, idle: 0, taken: 0, parked: 0, waiting: 0 };
    for (const pool of this.#pools())
      for (const [name, count] of Object.entries(pool.counts())) total[name as keyof PoolCounts] += count;
    return total;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all(this.#pools().map((pool) => pool.close()));
  }

  #pools(): WarmPool<T>[] {
    return [...[...this.#entries.values()].flatMap(({ pool }) => pool ?? []), ...this.#leaving];
  }

  #holderOf(item: T): WarmPool<T> | undefined {
    for (const { pool } of this.#entries.values()) if (pool?.holds(item)) return pool;
    return undefined;
  }

  #isKept({ key }: Plan): boolean {
    return this.#options.keepsStandard && key === this.#options.standard.key;
  }

  #entryFor(plan: Plan, user: User | undefined): Entry<T> {
    let entry = this.#entries.get(plan.key);
    if (!entry) {
      const tenant = plan.key === this.#options.standard.key ? undefined : user?.tenant;
      if (tenant !== undefined) this.#makeRoomFor(tenant, plan);
      entry = { plan, tenant, users: new Set(), opening: this.#open(plan) };
      this.#entries.set(plan.key, entry);
    }
    if (user) entry.users.add(user.path);
    return entry;
  }

  /** Or a tenant could have any number of sandboxes, by asking for limits that differ by a byte. */
  #makeRoomFor(tenant: string, { spec }: Plan): void {
    const { maxPerTenant } = this.#options;
    const own = [...this.#entries.values()].filter((entry) => entry.tenant === tenant);
    if (own.length < maxPerTenant) return;
    for (const { plan, pool } of own.sort((a, b) => (a.pool?.usedAt ?? 0) - (b.pool?.usedAt ?? 0))) {
      if (!pool?.vacate()) continue;
      this.#entries.delete(plan.key);
      this.#leaving.add(pool);
      return;
    }
    const limit = `sandbox.maxPoolsPerTenant (${maxPerTenant})`;
    const problem = `the tenant is using as many pools of ${spec.kind} sandboxes as ${limit} allows`;
    throw new DormouseError("limit_exceeded", `${problem}: give more agents the same driver, image, mounts and limits`);
  }

  async #open(plan: Plan): Promise<WarmPool<T>> {
    const { sizes, driverNamed, log } = this.#options;
    let driver: SandboxDriver;
    try {
      driver = await driverNamed(plan.driver);
      await driver.ensureImage(plan.spec.image);
    } catch (cause) {
      this.#entries.delete(plan.key);
      throw cannotBeHad(plan, cause);
    }
    if (this.#closed) throw new DormouseError("unavailable", "the node is stopping");
    const fields = { kind: plan.spec.kind, driver: plan.driver, image: plan.spec.image };
    const pool: WarmPool<T> = new WarmPool({
      ...sizes,
      start: (signal) => this.#start(driver, plan, signal),
      onError: (error) => log.warn({ ...fields, reason: messageOf(error) }, "the sandbox pool lost a sandbox"),
      onEmpty: this.#isKept(plan) ? undefined : () => this.#drop(plan, pool),
    });
    (this.#entries.get(plan.key) as Entry<T>).pool = pool;
    return pool;
  }

  async #start(driver: SandboxDriver, plan: Plan, signal: AbortSignal): Promise<T> {
    const sandbox = await driver.start(plan.spec, signal);
    try {
      return await unlessAborted(this.#options.open(sandbox, plan), signal);
    } catch (error) {
      sandbox.destroy();
      throw error;
    }
  }

  /** A pool that has worked may work again, so its takers can retry, unless its driver says that something is missing. */
  #fail({ plan, pool }: Entry<T>, error: unknown): never {
    const { cause = error } = error as Error;
    const isLacking = cause instanceof DormouseError && cause.code === "invalid_config";
    if (!pool || this.#closed || (pool.hasWorked && !isLacking)) throw error;
    // One that has never worked is given up. Later, so that its other takers hear the same cause.
    setImmediate(() => pool.hasWorked || pool.counts().waiting > 0 || this.#drop(plan, pool));
    throw cannotBeHad(plan, cause);
  }

  #drop({ key }: Plan, pool: WarmPool<T>): void {
    if (this.#entries.get(key)?.pool === pool) this.#entries.delete(key);
    this.#leaving.delete(pool);
    void pool.close();
  }
}
