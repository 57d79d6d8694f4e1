import { type Address, partsOf } from "../protocol/address.ts";
import type { Task, Verdict } from "../protocol/fleet.ts";
import { DEFAULT_LIMITS } from "../protocol/limits.ts";
import type { Posted, ResponsePart } from "../protocol/records.ts";
import { digestOf, type TaskKey } from "../protocol/task-key.ts";
import type { Fold } from "../session/fold.ts";
import type { Command, Event } from "../session/messages.ts";
import { Session } from "../session/session.ts";
import type { Packs } from "../workspace/packs.ts";
import type { Handlers } from "./handlers.ts";
import type { LoadedAgent } from "./loaded-agent.ts";
import { MemoryFiles } from "./memory-files.ts";
import { MemoryJournal } from "./memory-journal.ts";
import { MemoryProcesses } from "./memory-processes.ts";
import { type FetchCommand, MemoryTurn } from "./memory-turn.ts";
import type { VirtualTime } from "./virtual-time.ts";

export type Message = Omit<Task, "inputHash" | "input"> & { input: Uint8Array };

export interface Sent {
  key: TaskKey;
  effect: number;
  idempotencyKey: string | undefined;
}

/** All that lies beyond a session: the test's handlers and other agents, or a recording of them. */
export interface Outside {
  /** Calls `onPart` only from an action of the virtual time. Gives a function that aborts the request. */
  fetch(session: MemorySession, command: FetchCommand, onPart: (part: ResponsePart) => void): () => void;
  post(session: MemorySession, message: Posted): void;
  packs: Packs;
  /** A recording has none. */
  handlers?: Handlers;
  /** For a turn whose journal has no seed yet. */
  seed?: Uint8Array;
}

/** The real session core, with its commands carried out in memory. It hibernates and wakes as on a fleet. */
export class MemorySession {
  readonly address: Address;
  readonly agent: LoadedAgent;
  readonly time: VirtualTime;
  readonly outside: Outside;
  readonly journal: MemoryJournal;
  /** The requests that it has sent out. The journal has no headers. */
  readonly sent: Sent[] = [];
  readonly files = new MemoryFiles(this);
  readonly processes = new MemoryProcesses(this);
  #core: Session | undefined;
  #turn: MemoryTurn | undefined;
  #dispatches = 0;
  #clearAlarm: (() => void) | undefined;
  readonly #commands: Command[] = [];

  constructor(
    address: Address,
    agent: LoadedAgent,
    time: VirtualTime,
    outside: Outside,
    journal = new MemoryJournal(),
  ) {
    this.address = address;
    this.agent = agent;
    this.time = time;
    this.outside = outside;
    this.journal = journal;
  }

  get fold(): Fold {
    return this.#core?.fold ?? this.journal.foldTo();
  }

  get isAwake(): boolean {
    return this.#core !== undefined;
  }

  /** With no message, only wakes it. */
  dispatch(message?: Message, onVerdict?: (verdict: Verdict) => void): void {
    const tasks = message ? [{ ...message, inputHash: digestOf(message.input) }] : [];
    this.handle({
      type: "dispatch",
      dispatch: { address: this.address, lease: 1, id: ++this.#dispatches, tasks },
      caller: (answer) => "verdicts" in answer && onVerdict?.(answer.verdicts[0] as Verdict),
      now: this.time.now,
    });
  }

  handle(event: Event): void {
    if (!this.#core) {
      this.#clearAlarm?.();
      const fold = this.journal.foldTo();
      this.#core = new Session({ address: this.address, fold, newestStamp: 0, limits: DEFAULT_LIMITS, node: "test" });
    }
    this.#performAll(this.#core.handle(event));
  }

  /** Stops its turn and its requests, and records nothing more. */
  abandon(): void {
    this.#clearAlarm?.();
    this.processes.stopAll();
    this.#performAll(this.#core?.abandon() ?? []);
  }

  /** A command may cause an event; that one's commands then wait their turn. */
  #performAll(commands: Command[]): void {
    const isNested = this.#commands.length > 0;
    this.#commands.push(...commands);
    if (isNested) return;
    for (const command of this.#commands) this.#perform(command);
    this.#commands.length = 0;
  }

  #perform(command: Command): void {
    switch (command.type) {
      case "commit":
        this.#commit();
        break;
      case "answer":
        command.caller(command.answer);
        break;
      case "look-up": {
        const found = command.keys.map((key) => this.journal.lookUp(key) ?? null);
        this.handle({ type: "looked-up", query: command.query, found });
        break;
      }
      case "alarm":
        this.#clearAlarm?.();
        this.#clearAlarm = Number.isFinite(command.at) ? this.time.at(command.at, () => this.#ring()) : undefined;
        break;
      case "released":
        this.#core = undefined;
        this.processes.stopAll();
        break;
      case "unpack":
        this.time.at(this.time.now, () => this.files.unpack(command.key, command.files));
        break;
      case "save-files":
        this.handle({ type: "files", what: "saved" });
        break;
      case "find-sandbox":
        this.#turn = new MemoryTurn(this, command);
        this.processes.restart();
        this.handle({ type: "sandbox-ready", version: this.agent.version, rules: this.agent.rules });
        break;
      default:
        this.#turn?.perform(command);
    }
  }

  #commit(): void {
    const commit = this.#core?.takeCommit();
    if (!commit) return;
    for (const record of commit.records) {
      this.journal.append({ at: this.time.now, record });
      if (record.type === "posted") this.outside.post(this, record);
    }
    this.handle({ type: "committed" });
  }

  #ring(): void {
    const { sessionId } = partsOf(this.address);
    const isDeclared = (name: string): boolean =>
      this.agent.manifest.crons.some((cron) => cron.name === name && cron.session === sessionId);
    this.handle({ type: "time", now: this.time.now, isDeclared });
  }
}
