/**
 * Real pipes. Node only makes socket pairs, on which `echo > /dev/stderr` and `cat /dev/stdin` fail. So a shell makes
 * the pipes, and each is held by a descriptor from which /proc opens either end.
 */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, openSync, readSync } from "node:fs";
import { Socket } from "node:net";
import { createInterface } from "node:readline";
import { PIPE_BYTES } from "../protocol/code-guest.ts";

const BATCH = 6;
/** Names a process whose descriptor 4 is a new pipe, and again for each line that it is sent. */
const MAKER = "exec 3<&0; while : | { read -r pid _ </proc/self/stat; echo $pid; read -r _ <&3; } 4<&0; do :; done";
const READ_END = constants.O_RDONLY | constants.O_NONBLOCK;

const free: number[] = [];
let refill: Promise<void> | undefined;
const scratch = Buffer.allocUnsafe(64 * 1024);

async function makePipes(): Promise<void> {
  const maker = spawn("/bin/sh", ["-c", MAKER], { stdio: ["pipe", "pipe", "ignore"] });
  await once(maker, "spawn");
  maker.stdin.on("error", () => {});
  let made = 0;
  try {
    for await (const pid of createInterface({ input: maker.stdout })) {
      free.push(openSync(`/proc/${pid}/fd/4`, READ_END));
      if (++made === BATCH) return;
      maker.stdin.write("\n");
    }
    throw Object.assign(new Error("the shell could not fork"), { code: "EAGAIN" });
  } finally {
    maker.stdin.end();
  }
}

/** The caller must take them before it next waits. */
export async function reservePipes<Result>(count: number, take: () => Promise<Result>): Promise<Result> {
  while (free.length < count) {
    refill ??= makePipes().finally(() => {
      refill = undefined;
    });
    await refill;
  }
  return take();
}

const reopen = (holder: number, flags: number): number => openSync(`/proc/self/fd/${holder}`, flags);

/** For a job's stdin. It is not used again, since the job may leave bytes or readers behind. */
export function inputPipe(): { childEnd: number; writer: Socket } {
  const childEnd = free.pop() as number;
  const writer = new Socket({ fd: reopen(childEnd, constants.O_WRONLY), readable: false, writable: true });
  // The job need not read it all.
  return { childEnd, writer: writer.on("error", () => {}) };
}

/** For a job's stdout or stderr. It is read until its last writer has gone, and is then used again. */
export class OutputPipe {
  readonly childEnd: number;
  readonly reader: Socket;
  readonly #holder = free.pop() as number;

  constructor() {
    this.childEnd = reopen(this.#holder, constants.O_WRONLY);
    this.reader = new Socket({ fd: reopen(this.#holder, READ_END), readable: true, writable: false });
    this.reader.on("error", () => {});
    this.reader.once("close", (failed) => {
      if (failed || free.length >= 2 * BATCH) closeSync(this.#holder);
      else free.push(this.#holder);
    });
  }

  /** Gives the reader's `data` listeners all that has been written so far. */
  flush(): void {
    while (this.reader.read() !== null);
    for (let left = PIPE_BYTES; left > 0 && !this.reader.destroyed; ) {
      const length = this.#readWaiting();
      if (length === 0) return;
      this.reader.emit("data", Buffer.from(scratch.subarray(0, length)));
      left -= length;
    }
  }

  #readWaiting(): number {
    try {
      return readSync(this.#holder, scratch);
    } catch {
      // Empty, with a writer still alive.
      return 0;
    }
  }
}
