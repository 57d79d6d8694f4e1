import type { Duplex } from "node:stream";
import {
  type CallName,
  type Calls,
  type FromCodeGuest,
  MAX_CONNECTIONS,
  type ToCodeGuest,
} from "../protocol/code-guest.ts";
import { DormouseError, messageOf } from "../protocol/errors.ts";
import { FrameReader, FrameWriter } from "../protocol/frames.ts";
import { type Lane, Lanes } from "../protocol/lanes.ts";
import { PACK_BYTES } from "../protocol/workspace.ts";
import type { Sandbox, SandboxExit, SandboxLimits } from "../sandbox/driver.ts";
import { ANSWERS, fromCodeGuest } from "./guest-answers.ts";

const MiB = 1024 * 1024;
const PULSE_MS = 250;
export const ANSWER_TIME_MS = 30_000;
/** More than every lane's window and every request together. */
const MAX_UNREAD_BYTES = 96 * MiB;

/** How long the supervisor may keep the node waiting. The calls of one job share it. */
export interface Patience {
  ms: number;
}

interface Waiting {
  name: CallName;
  patience: Patience;
  resolve(answer: never): void;
  reject(error: Error): void;
}

/** The node's end of a code sandbox's channel. A sandbox that says anything out of place is destroyed. */
export class SupervisorLink {
  readonly exited: Promise<SandboxExit>;
  isDead = false;
  /** While it is, no patience is used up. */
  isPaused = false;
  onConnection: (socket: Duplex) => void = (socket) => socket.destroy();
  readonly #sandbox: Sandbox;
  readonly #writer: FrameWriter<ToCodeGuest>;
  readonly #lanes = new Lanes((message) => this.send(message));
  readonly #waiting = new Map<number, Waiting>();
  /** Why the node ended it. */
  #verdict: string | undefined;
  #death: DormouseError | undefined;
  #pulse: NodeJS.Timeout | undefined;
  #connections = 0;
  #lastId = 0;

  constructor(sandbox: Sandbox, limits: SandboxLimits) {
    this.#sandbox = sandbox;
    this.#writer = new FrameWriter(sandbox.channel);
    // A page of a scan may be one file that fills the disk.
    const messageBytes = MiB + 64 * Math.ceil(limits.diskBytes / PACK_BYTES);
    const reader = new FrameReader({ messageBytes, attachmentBytes: PACK_BYTES });
    sandbox.channel.on("data", (chunk: Buffer) => {
      try {
        if (!this.isDead) reader.read(chunk, (message) => this.#receive(fromCodeGuest.parse(message)));
      } catch (error) {
        this.condemn(`broke the protocol (${messageOf(error).slice(0, 400).replace(/\s+/g, " ")})`);
      }
    });
    sandbox.channel.once("close", () => {
      this.isDead = true;
    });
    this.exited = sandbox.exited.then((exit) => this.#bury(exit, limits));
  }

  send(message: ToCodeGuest): void {
    if (this.#sandbox.channel.writableLength > MAX_UNREAD_BYTES) this.condemn("stopped reading its channel");
    if (!this.isDead) this.#writer.send(message);
  }

  /** If the sandbox dies first, it rejects once `exited` has resolved. */
  call<Name extends CallName>(
    name: Name,
    request: Calls[Name][0],
    patience: Patience = { ms: ANSWER_TIME_MS },
  ): Promise<Calls[Name][1]> {
    if (this.#death) return Promise.reject(this.#death);
    const id = ++this.#lastId;
    this.send({ type: "call", id, name, request });
    this.#pulse ??= setInterval(() => this.#beat(), PULSE_MS);
    return new Promise((resolve, reject) => this.#waiting.set(id, { name, patience, resolve, reject }));
  }

  openLane(overdraft?: number): Lane {
    return this.#lanes.open(++this.#lastId, overdraft);
  }

  destroy(): void {
    this.isDead = true;
    this.#sandbox.destroy();
  }

  /** Destroys a sandbox that misbehaves, and gives the error that says so. */
  condemn(verdict: string): DormouseError {
    if (!this.isDead) this.#verdict = verdict;
    this.destroy();
    return new DormouseError("unavailable", `the code sandbox ${verdict}`);
  }

  #receive(message: FromCodeGuest): void {
    if (this.isDead) return;
    if (message.type === "connection") this.#accept(this.#lanes.open(message.lane));
    else if (message.type === "answer" || message.type === "failure") {
      const waiting = this.#waiting.get(message.id);
      if (!waiting) throw new Error("it answered what nobody asked");
      if (message.type === "failure") waiting.reject(new DormouseError(message.code, message.message));
      else waiting.resolve(ANSWERS[waiting.name].parse(message.answer) as never);
      this.#waiting.delete(message.id);
    } else this.#lanes.receive(message);
  }

  #accept(lane: Lane): void {
    // The supervisor keeps to the bound by its own count, and closed connections may linger here.
    if (++this.#connections > 4 * MAX_CONNECTIONS) throw new Error("it opened too many connections");
    lane.once("close", () => this.#connections--);
    this.onConnection(lane);
  }

  /** Pulses are counted rather than time, so a pause of the node blames nobody. */
  #beat(): void {
    if (this.#waiting.size === 0) {
      clearInterval(this.#pulse);
      this.#pulse = undefined;
    }
    if (this.isPaused) return;
    for (const patience of new Set(Array.from(this.#waiting.values(), ({ patience }) => patience))) {
      patience.ms -= PULSE_MS;
      if (patience.ms < 0) this.condemn("stopped answering");
    }
  }

  #bury(reported: SandboxExit, { memoryBytes }: SandboxLimits): SandboxExit {
    this.isDead = true;
    const exit: SandboxExit = this.#verdict ? { ...reported, cause: "crash", detail: this.#verdict } : reported;
    this.#death =
      exit.cause === "memory"
        ? new DormouseError(
            "limit_exceeded",
            `the code sandbox died at the limit codeSandbox.memoryBytes (${memoryBytes})`,
          )
        : new DormouseError("unavailable", `the code sandbox ended: ${exit.detail}`);
    for (const { reject } of this.#waiting.values()) reject(this.#death);
    this.#waiting.clear();
    this.#beat();
    this.#lanes.destroy();
    return exit;
  }
}
