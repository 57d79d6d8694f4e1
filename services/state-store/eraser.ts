import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { isUnavailable } from "../../libs/bus/retry.ts";
import type { Address } from "../../libs/protocol/address.ts";
import type { ObjectStorage } from "./object-storage.ts";
import { sessionPrefix } from "./pack-store.ts";
import type { Scripts } from "./scripts.ts";

const POLL_MS = 2000;

/** Removes deleted sessions' objects. An erasure stays queued until it is done, so any state-store finishes it. */
export class Eraser {
  readonly #scripts: Scripts;
  readonly #storage: ObjectStorage;
  readonly #log: Logger;
  #stopped = false;

  constructor(scripts: Scripts, storage: ObjectStorage, log: Logger) {
    this.#scripts = scripts;
    this.#storage = storage;
    this.#log = log;
    void this.#run();
  }

  /** What is under way is left to whoever claims it next. */
  stop(): void {
    this.#stopped = true;
  }

  async #run(): Promise<void> {
    while (!this.#stopped) {
      let more = false;
      for (let partition = 0; partition < this.#scripts.partitions && !this.#stopped; partition++) {
        if (await this.#visit(partition).catch(this.#complain)) more = true;
      }
      if (!more) await sleep(POLL_MS);
    }
  }

  /** Whether the partition may have more to erase. */
  async #visit(partition: number): Promise<boolean> {
    const claimed = await this.#scripts.onPartition<Buffer[]>("claim-erasures", partition);
    const done = await Promise.all(claimed.map((item) => this.#erase(partition, String(item)).catch(this.#complain)));
    return done.includes(true);
  }

  async #erase(partition: number, item: string): Promise<boolean> {
    const [address, origin] = item.split(" ") as [Address, string];
    await this.#storage.removeAll(sessionPrefix({ address, origin: Number(origin) }));
    await this.#scripts.onPartition("finish-erasure", partition, item);
    return true;
  }

  readonly #complain = (err: unknown): false => {
    this.#log[isUnavailable(err) ? "debug" : "error"]({ err }, "could not erase a deleted session's files yet");
    return false;
  };
}
