/** The folder of a local fleet: its lock, its API key and its URL, beside the servers' data. */

import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import {
  chmodSync,
  closeSync,
  constants,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join, resolve } from "node:path";
import { DormouseError, messageOf } from "../protocol/errors.ts";

const ENTRIES = [".gitignore", "lock", "api-key", "url", "nats", "redis", "storage"] as const;
type Entry = (typeof ENTRIES)[number];

const LOCK_IS_HELD = 1;
/** O_EXLOCK and O_SHLOCK of macOS, which Node passes on but does not name. */
const OPEN_LOCKED = { "-x": 0x20, "-s": 0x10 };

/** macOS has no flock(1), but takes the same lock as it opens a file. */
function tryOpenLocked(file: string, mode: "-x" | "-s"): number | undefined {
  try {
    return openSync(file, constants.O_CREAT | constants.O_RDWR | constants.O_NONBLOCK | OPEN_LOCKED[mode], 0o600);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EAGAIN") return undefined;
    throw error;
  }
}

/**
 * The open file that holds the lock, or nothing if another has it. Node has no flock(2), but a lock that flock(1)
 * takes on our descriptor stays with us, and the kernel drops it when we die.
 */
function tryLock(file: string, mode: "-x" | "-s"): number | undefined {
  if (process.platform === "darwin") return tryOpenLocked(file, mode);
  const descriptor = openSync(file, "a", 0o600);
  const { status, error, stderr } = spawnSync("flock", ["-n", mode, "3"], {
    stdio: ["ignore", "ignore", "pipe", descriptor],
  });
  if (status === 0) return descriptor;
  closeSync(descriptor);
  if (status === LOCK_IS_HELD) return undefined;
  const cause = error
    ? `a local fleet needs macOS, or Linux and its flock program (${error.message})`
    : `${stderr}`.trim();
  throw new DormouseError("unavailable", `cannot lock ${file}: ${cause}`);
}

export class DataFolder {
  readonly #dir: string;

  constructor(dir: string) {
    this.#dir = resolve(dir);
  }

  pathOf(entry: Entry): string {
    return join(this.#dir, entry);
  }

  /** Makes the folder if need be, and takes it for one fleet. Gives the function that lets it go. */
  lock(): () => void {
    this.#make();
    const descriptor = tryLock(this.pathOf("lock"), "-x");
    if (descriptor === undefined)
      throw new DormouseError("unavailable", `another fleet is running in ${this.#dir}: stop it or use another folder`);
    if (!existsSync(this.pathOf(".gitignore"))) this.#write(".gitignore", `/${ENTRIES.join("\n/")}`);
    const forgetUrl = () => rmSync(this.pathOf("url"), { force: true });
    forgetUrl();
    return () => {
      forgetUrl();
      closeSync(descriptor);
    };
  }

  /** Made on first use, by the holder of the lock. */
  ensureApiKey(): string {
    return this.#read("api-key") || this.#write("api-key", `dm_${randomBytes(24).toString("base64url")}`);
  }

  announce(url: string): void {
    this.#write("url", url);
  }

  /** A killed fleet leaves its URL behind, and whatever listens there next must not be sent the key. */
  runningFleet(): { url: string; apiKey: string } | undefined {
    const [url, apiKey] = [this.#read("url"), this.#read("api-key")];
    if (!url || !apiKey) return undefined;
    const descriptor = tryLock(this.pathOf("lock"), "-s");
    if (descriptor === undefined) return { url, apiKey };
    closeSync(descriptor);
    return undefined;
  }

  #make(): void {
    try {
      mkdirSync(this.#dir, { recursive: true, mode: 0o700 });
      // The mode of a folder that holds other things is its owner's business.
      if (readdirSync(this.#dir).length === 0) chmodSync(this.#dir, 0o700);
    } catch (cause) {
      throw new DormouseError("invalid_config", `cannot use ${this.#dir} as the data folder: ${messageOf(cause)}`);
    }
  }

  #read(entry: Entry): string | undefined {
    return existsSync(this.pathOf(entry)) ? readFileSync(this.pathOf(entry), "utf8").trim() : undefined;
  }

  #write(entry: Entry, text: string): string {
    const partial = `${this.pathOf(entry)}.partial`;
    writeFileSync(partial, `${text}\n`, { mode: 0o600 });
    renameSync(partial, this.pathOf(entry));
    return text;
  }
}
