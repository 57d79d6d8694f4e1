import { fromGuest } from "../../libs/host/guest-messages.ts";
import { DormouseError, messageOf } from "../../libs/protocol/errors.ts";
import { FrameReader, FrameWriter } from "../../libs/protocol/frames.ts";
import { type FromGuest, STACK_MARK, type ToGuest } from "../../libs/protocol/guest.ts";
import type { Limits } from "../../libs/protocol/limits.ts";
import type { Sandbox, SandboxExit } from "../../libs/sandbox/driver.ts";

const MESSAGE_BYTES = 1024 * 1024;
export const PULSE_MS = 250;

export interface Death {
  cause: "memory" | "blocked" | "crash" | "destroyed";
  detail: string;
  /** Where its code last was, if it was being watched. */
  stack: string | undefined;
}

function lastStackIn(stderr: string): string | undefined {
  const line = stderr.split("\n").findLast((line) => line.startsWith(STACK_MARK));
  try {
    return line && String(JSON.parse(line.slice(STACK_MARK.length)));
  } catch {
    return undefined;
  }
}

/** The node's end of a sandbox's channel. A sandbox that says anything out of place is destroyed. */
export class GuestLink {
  readonly exited: Promise<Death>;
  readonly sandbox: Sandbox;
  onMessage: (message: FromGuest) => void = () => {};
  readonly #writer: FrameWriter<ToGuest>;
  #verdict: Pick<Death, "cause" | "detail"> | undefined;
  #silentPulses = 0;
  #onAnswer: (() => void) | undefined;

  private constructor(sandbox: Sandbox, limits: Limits) {
    this.sandbox = sandbox;
    this.#writer = new FrameWriter(sandbox.channel);
    // The largest message ends a turn: an output, a difference and a whole state.
    const attachmentBytes = limits.valueBytes + 3 * limits.stateBytes;
    const reader = new FrameReader({ messageBytes: MESSAGE_BYTES, attachmentBytes });
    sandbox.channel.on("data", (chunk: Buffer) => {
      const messages: FromGuest[] = [];
      try {
        if (!this.#verdict) reader.read(chunk, (message) => messages.push(fromGuest.parse(message)));
      } catch (error) {
        this.#kill("crash", `broke the protocol (${messageOf(error).replace(/\s+/g, " ").slice(0, 200)})`);
      }
      // Mere bytes are no sign of life: a frame that never ends would swallow every turn's messages.
      if (messages.length > 0) {
        this.#silentPulses = 0;
        this.#onAnswer?.();
        this.#onAnswer = undefined;
      }
      for (const message of messages) this.onMessage(message);
    });
    this.exited = sandbox.exited.then((exit) => this.#deathOf(exit));
  }

  /** Resolves once the program inside answers. */
  static async open(sandbox: Sandbox, limits: Limits): Promise<GuestLink> {
    const link = new GuestLink(sandbox, limits);
    const exit = await Promise.race([link.ping(), sandbox.exited]);
    if (!exit) return link;
    throw new DormouseError("unavailable", `a sandbox ${link.#deathOf(exit).detail} as it started: ${exit.stderr}`);
  }

  /** Whether it has been told to end. */
  get isDead(): boolean {
    return this.#verdict !== undefined;
  }

  /** One at a time. It never settles if no answer comes. */
  ping(): Promise<void> {
    return new Promise((resolve) => {
      this.#onAnswer = resolve;
      this.send({ type: "ping" });
    });
  }

  send(message: ToGuest): void {
    this.#writer.send(message);
  }

  /** Call every `PULSE_MS` while it has work. Pulses are counted rather than time, so a pause of the node blames nobody. */
  pulse(blockedTimeMs: number): void {
    if (++this.#silentPulses === 2) this.send({ type: "ping" });
    if ((this.#silentPulses - 2) * PULSE_MS > blockedTimeMs) this.#kill("blocked", "stopped answering");
  }

  pause(): Promise<void> {
    return this.sandbox.pause();
  }

  resume(): Promise<void> {
    return this.sandbox.resume();
  }

  destroy(): void {
    this.#kill("destroyed", "was destroyed");
  }

  #kill(cause: Death["cause"], detail: string): void {
    this.#verdict ??= { cause, detail };
    this.sandbox.destroy();
  }

  #deathOf({ cause, detail, stderr }: SandboxExit): Death {
    return { cause, detail, ...this.#verdict, stack: lastStackIn(stderr) };
  }
}
