import { setTimeout as sleep } from "node:timers/promises";
import type { Redis } from "ioredis";
import type { Logger } from "pino";
import { isUnavailable } from "../../libs/bus/retry.ts";
import { defineScript, fleetKey, partitionPrefix, type Script } from "../../libs/platform/redis.ts";

const RENEW_MS = 400;
const LEASE_MS = 2000;

export interface LeaseOptions {
  redis: Redis;
  scheduler: string;
  partitions: number;
  log: Logger;
  /** Whether this scheduler could serve a partition now. */
  isFit(): boolean;
  /** The lease's epoch changed; 0 means that it is no longer held. */
  onChange(partition: number, epoch: number): void;
}

/**
 * Keeps this scheduler's share of the partitions. A lease only decides who does the work: the sessions' locks
 * keep it right, so a scheduler that cannot reach Redis goes on as it was.
 */
export class Leases {
  readonly #options: LeaseOptions;
  readonly #lease: Script;
  readonly #attend: Script;
  readonly #epochs: number[];
  #stopped = false;
  #running: Promise<void> | undefined;

  constructor(options: LeaseOptions) {
    this.#options = options;
    this.#lease = defineScript(options.redis, new URL("lua/lease.lua", import.meta.url));
    this.#attend = defineScript(options.redis, new URL("lua/attend.lua", import.meta.url));
    this.#epochs = new Array(options.partitions).fill(0);
  }

  async start(): Promise<void> {
    await this.#round();
    this.#running = (async () => {
      while (!this.#stopped) await sleep(RENEW_MS).then(() => this.#round());
    })();
  }

  /** Gives every lease up, so that another scheduler need not wait for it to run out. */
  async stop(): Promise<void> {
    this.#stopped = true;
    await this.#running;
    // The last round may have begun before the stop, and renewed them.
    await this.#round();
  }

  async #round(): Promise<void> {
    const { scheduler, log, isFit } = this.#options;
    try {
      const present = !this.#stopped && isFit();
      const schedulers = (await this.#attend<Buffer[]>(fleetKey("schedulers"), scheduler, present ? LEASE_MS : 0)).map(
        String,
      );
      await Promise.all(
        this.#epochs.map((_, partition) =>
          this.#hold(partition, schedulers[partition % schedulers.length] === scheduler),
        ),
      );
    } catch (err) {
      if (!isUnavailable(err)) log.error({ err }, "could not renew the leases");
    }
  }

  async #hold(partition: number, wanted: boolean): Promise<void> {
    const { scheduler } = this.#options;
    const epoch = this.#epochs[partition] as number;
    if (!wanted && epoch === 0) return;
    if (!wanted) this.#set(partition, 0);
    const duration = wanted ? LEASE_MS : 0;
    this.#set(partition, await this.#lease<number>(partitionPrefix(partition), scheduler, duration, epoch));
  }

  #set(partition: number, epoch: number): void {
    if (this.#epochs[partition] === epoch) return;
    this.#epochs[partition] = epoch;
    this.#options.onChange(partition, epoch);
  }
}
