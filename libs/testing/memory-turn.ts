import { turnTimeError } from "../host/turn-rules.ts";
import { partsOf } from "../protocol/address.ts";
import type { TurnMessage } from "../protocol/guest.ts";
import type { Accepted, TurnRecord } from "../protocol/records.ts";
import { taskIdOf } from "../protocol/task-key.ts";
import type { Command } from "../session/messages.ts";
import type { MemorySession } from "./memory-session.ts";

export type FetchCommand = Extract<Command, { type: "fetch" }>;

/** Carries out the core's commands for one run of a turn. */
export class MemoryTurn {
  readonly #session: MemorySession;
  readonly #task: Accepted;
  readonly #requests = new Map<number, () => void>();
  #number = 0;
  #ranMs: number;
  #runningSince: number | undefined;
  /** Of the linger while it is paused, and of its time limit while it runs. */
  #clearTimer: (() => void) | undefined;

  constructor(session: MemorySession, { task, ranMs }: Extract<Command, { type: "find-sandbox" }>) {
    this.#session = session;
    this.#task = task;
    this.#ranMs = ranMs;
  }

  perform(command: Command): void {
    const session = this.#session;
    const { guest } = session.agent;
    const turn = this.#number;
    switch (command.type) {
      case "run":
        this.#run(command);
        break;
      case "pause":
        this.#stopClock();
        this.#after(command.lingerMs, () => session.handle({ type: "lingered", now: session.time.now }));
        break;
      case "resume":
        this.#startClock();
        break;
      case "interrupt":
        guest.send({ type: "fail", turn, error: command.error });
        break;
      case "deliver":
        guest.send({ type: "part", turn, effect: command.effect, part: command.part });
        break;
      case "fetch": {
        const { key, effect, request } = command;
        const idempotencyKey = request.headers.find(([name]) => name === "idempotency-key")?.[1];
        session.sent.push({ key, effect, idempotencyKey });
        const abort = session.outside.fetch(session, command, (part) =>
          session.handle({ type: "response", effect, part }),
        );
        this.#requests.set(effect, abort);
        break;
      }
      case "abort-fetch":
        this.#requests.get(command.effect)?.();
        break;
      case "leave-sandbox":
        this.#clearTimer?.();
        guest.stop(turn);
        break;
    }
  }

  #run({ state, stateVersion, history }: Extract<Command, { type: "run" }>): void {
    const { address, agent, outside } = this.#session;
    const { key, input } = this.#task;
    const names = { address, sessionId: partsOf(address).sessionId, taskId: taskIdOf(address, key) };
    const seeded: TurnRecord[] = outside.seed ? [{ type: "seeded", seed: outside.seed }] : [];
    const run = { ...names, input: input as Uint8Array, state, stateVersion, history: [...seeded, ...history] };
    this.#number = agent.guest.run(run, (message) => this.#onMessage(message));
    this.#startClock();
  }

  #onMessage(message: TurnMessage): void {
    if (message.type === "end" && message.error) message.error = this.#session.agent.stacks.map(message.error);
    if (message.type === "waiting") message.ranMs = this.#totalMs;
    this.#session.handle({ type: "guest", message });
  }

  get #totalMs(): number {
    const { now } = this.#session.time;
    return this.#ranMs + now - (this.#runningSince ?? now);
  }

  #startClock(): void {
    const { turnTimeMs } = this.#session.agent.manifest;
    this.#runningSince ??= this.#session.time.now;
    this.#after(turnTimeMs - this.#totalMs, () =>
      this.#session.handle({ type: "interrupt", error: turnTimeError(turnTimeMs) }),
    );
  }

  #stopClock(): void {
    this.#ranMs = this.#totalMs;
    this.#runningSince = undefined;
  }

  #after(delay: number, action: () => void): void {
    const { time } = this.#session;
    this.#clearTimer?.();
    this.#clearTimer = time.at(time.now + delay, action);
  }
}
