import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import type { Duplex } from "node:stream";
import { fromGuest } from "../host/guest-messages.ts";
import { DormouseError } from "../protocol/errors.ts";
import { FrameReader, FrameWriter } from "../protocol/frames.ts";
import {
  type ControlMessage,
  isControlMessage,
  type RunTurn,
  type ToGuest,
  type TurnMessage,
} from "../protocol/guest.ts";
import { DEFAULT_LIMITS } from "../protocol/limits.ts";

const PACKAGE = dirname(createRequire(import.meta.url).resolve("dormouse-agents/package.json"));
const PROGRAM = join(PACKAGE, "dist/libs/testing/virtual-guest.js");
const UNBOUNDED = { messageBytes: 2 ** 31, attachmentBytes: Number.POSITIVE_INFINITY };

type Inspected = Extract<ControlMessage, { type: "inspected" }>;

/** An agent's code in a child process with a virtual clock. It is no sandbox. */
export class GuestProcess {
  /** When its first timer falls due, as of the last `settle`. */
  nextDue = Number.POSITIVE_INFINITY;
  readonly #child: ChildProcess;
  readonly #writer: FrameWriter<ToGuest>;
  readonly #turns = new Map<number, (message: TurnMessage) => void>();
  readonly #exited: Promise<unknown>;
  #lastTurn = 0;
  #settledAt: number | undefined;
  #question: { resolve(answer: unknown): void; reject(error: unknown): void } | undefined;
  #failure: unknown;

  constructor(code: string) {
    this.#child = fork(PROGRAM, {
      execArgv: [],
      env: { TZ: "UTC" },
      stdio: ["ignore", "inherit", "inherit", "pipe", "ipc"],
    });
    const channel = this.#child.stdio[3] as Duplex;
    const reader = new FrameReader(UNBOUNDED);
    this.#writer = new FrameWriter(channel);
    channel.on("data", (chunk: Buffer) => {
      try {
        reader.read(chunk, (frame) => this.#receive(frame));
      } catch (error) {
        this.#fail(error);
      }
    });
    channel.on("error", (error) => this.#fail(error));
    this.#child.on("message", (answer) => this.#question?.resolve(answer));
    this.#exited = once(this.#child, "exit").then(
      ([code, signal]) => this.#fail(new DormouseError("unavailable", `the agent's process ended (${signal ?? code})`)),
      (error) => this.#fail(error),
    );
    this.send({ type: "load", code, limits: DEFAULT_LIMITS, watch: false });
  }

  send(message: ToGuest): void {
    this.#settledAt = undefined;
    this.#writer.send(message);
  }

  inspect(): Promise<Inspected> {
    return this.#ask(() => this.send({ type: "inspect" }));
  }

  /** Gives the turn's number. */
  run(run: Omit<RunTurn, "type" | "turn">, onMessage: (message: TurnMessage) => void): number {
    const turn = ++this.#lastTurn;
    this.#turns.set(turn, onMessage);
    this.send({ type: "run", turn, ...run });
    return turn;
  }

  stop(turn: number): void {
    if (this.#turns.delete(turn)) this.send({ type: "stop", turn });
  }

  /** Sets its clock, and resolves once it can do no more at that time and all that it has said has been handled. */
  async settle(now: number): Promise<void> {
    while (this.#settledAt !== now) {
      this.#settledAt = now;
      // The clock has a channel of its own, which the pings keep in step with this one.
      await this.#ping();
      const { nextDue } = await this.#ask<{ nextDue?: number }>(() => this.#child.send(now));
      this.nextDue = nextDue ?? Number.POSITIVE_INFINITY;
      await this.#ping();
    }
    if (this.#failure) throw this.#failure;
  }

  async close(): Promise<void> {
    this.#fail(new DormouseError("unavailable", "the test's world is closed"));
    this.#child.kill("SIGKILL");
    await this.#exited;
  }

  #ping(): Promise<unknown> {
    return this.#ask(() => this.#writer.send({ type: "ping" }));
  }

  #ask<Answer>(send: () => void): Promise<Answer> {
    return new Promise((resolve, reject) => {
      if (this.#failure) throw this.#failure;
      this.#question = { resolve, reject };
      send();
    });
  }

  #receive(frame: unknown): void {
    const [turn, message] = fromGuest.parse(frame);
    if (!isControlMessage(message)) this.#turns.get(turn)?.(message);
    else if (message.type === "pong" || message.type === "inspected") this.#question?.resolve(message);
    else if (message.type === "mask") this.send({ ...message, type: "masked" });
    else if (message.type === "socket" && message.command === "connect") {
      const refusal = { code: "ECONNREFUSED", message: `a test opens no sockets, not even to ${message.host}` };
      this.send({ type: "socket", socket: message.socket, event: "error", ...refusal });
    }
  }

  #fail(error: unknown): void {
    this.#failure ??= error;
    this.#question?.reject(this.#failure);
  }
}
