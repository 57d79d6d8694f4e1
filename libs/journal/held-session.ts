import type { Logger } from "pino";
import { isUnavailable, retry, retrying } from "../bus/retry.ts";
import type { Address } from "../protocol/address.ts";
import type { Dispatch, DispatchAnswer, Task } from "../protocol/fleet.ts";
import { isBlob, type Payload } from "../protocol/payload.ts";
import type { Fence } from "../protocol/store.ts";
import type { Command, Commit, Event } from "../session/messages.ts";
import type { Session } from "../session/session.ts";
import { bytesOf } from "./blobs.ts";
import { prepareCommit } from "./commit.ts";
import type { CommitClock } from "./commit-clock.ts";
import { lookUpAll, type SessionStore } from "./load.ts";

/** The commands that concern turns rather than the store. */
export type TurnCommand = Exclude<Command, { type: "look-up" | "commit" | "answer" | "released" | "load-input" }>;

const hasInputToLoad = ({ input, purpose }: Task): boolean =>
  isBlob(input) && purpose !== undefined && purpose.kind !== "task";

/** Whatever runs a held session's turns. */
export interface TurnHost {
  perform(command: TurnCommand): void;
  /** The lock is given up, with every record durable, or `lost`. */
  close(lost: boolean): void;
}

export interface HeldSessionOptions {
  address: Address;
  origin: number;
  fence: Fence;
  core: Session;
  store: SessionStore;
  clock: CommitClock;
  log: Logger;
}

/** A session whose lock this process holds: the core, with its commits and look-ups carried out. */
export class HeldSession {
  readonly address: Address;
  /** Tells this incarnation of the session from those that were deleted. */
  readonly origin: number;
  readonly fence: Fence;
  readonly core: Session;
  /** Retries for as long as the lock is held. */
  readonly store: SessionStore;
  readonly closed: Promise<void>;
  host: TurnHost | undefined;
  /** It was dropped after an error, so the store may still show this process as its holder. */
  failed = false;
  #isClosed = false;
  readonly #isOpen = (): boolean => !this.#isClosed;
  readonly #unretried: SessionStore;
  #onClosed: () => void = () => {};
  readonly #clock: CommitClock;
  readonly #log: Logger;
  #commands: Command[] | undefined;

  constructor({ address, origin, fence, core, store, clock, log }: HeldSessionOptions) {
    this.address = address;
    this.origin = origin;
    this.fence = fence;
    this.core = core;
    this.#unretried = store;
    this.store = retrying(store, () => this.#isOpen);
    this.#clock = clock;
    this.#log = log;
    this.closed = new Promise((resolve) => {
      this.#onClosed = resolve;
    });
  }

  dispatch(dispatch: Dispatch, allNew = false): Promise<DispatchAnswer> {
    if (dispatch.tasks.some(hasInputToLoad)) return this.#loadAndDispatch(dispatch);
    return new Promise((caller) => this.handle({ type: "dispatch", dispatch, caller, allNew, now: Date.now() }));
  }

  handle(event: Event): void {
    this.#performAll(this.core.handle(event));
  }

  commit(): void {
    const commit = this.#isClosed ? undefined : this.core.takeCommit();
    if (commit) this.#send(commit).catch((error) => this.fail(error));
  }

  /** Forgets the session without a word to the world. Whoever has the lock now carries on from the journal. */
  abandon(): void {
    if (this.#isClosed) return;
    this.#performAll(this.core.abandon());
    this.#close(true);
  }

  fail(err: unknown): void {
    if (this.#isClosed) return;
    this.#log.error({ err, address: this.address }, "dropping a session after an error");
    this.failed = true;
    this.abandon();
  }

  /** Only a task's input can wait in storage until it is needed. The dispatcher bounds what one dispatch loads. */
  async #loadAndDispatch(dispatch: Dispatch): Promise<DispatchAnswer> {
    const tasks: Task[] = [];
    for (const task of dispatch.tasks) {
      tasks.push(hasInputToLoad(task) ? { ...task, input: await this.#load(task.input) } : task);
    }
    return this.dispatch({ ...dispatch, tasks });
  }

  /** A blob that has expired gives bytes that are no value, so that whoever waits for it gets an error. */
  #load(payload: Payload): Promise<Uint8Array> {
    return bytesOf(this.store, this.address, payload).catch((error) =>
      isUnavailable(error) ? Promise.reject(error) : new Uint8Array(),
    );
  }

  async #send(commit: Commit): Promise<void> {
    const prepared = prepareCommit(this.store, this.address, this.fence, commit);
    const request = prepared instanceof Promise ? await prepared : prepared;
    const outcome = await retry(() => this.#unretried.commit(request), this.#isOpen);
    if (this.#isClosed) return;
    if (outcome === "committed") this.handle({ type: "committed" });
    else this.abandon();
  }

  /** A command may cause an event; that one's commands then wait their turn. */
  #performAll(commands: Command[]): void {
    if (this.#commands) {
      this.#commands.push(...commands);
      return;
    }
    this.#commands = commands;
    try {
      for (const command of commands) this.#perform(command);
    } finally {
      this.#commands = undefined;
    }
  }

  #perform(command: Command): void {
    switch (command.type) {
      case "commit":
        this.#clock.request(this, command.urgent);
        break;
      case "answer":
        command.caller(command.answer);
        break;
      case "look-up":
        lookUpAll(this.store, this.address, command.keys).then(
          (found) => this.handle({ type: "looked-up", query: command.query, found }),
          (error) => this.fail(error),
        );
        break;
      case "load-input":
        this.#load(command.input).then(
          (bytes) => this.handle({ type: "input-loaded", key: command.key, bytes }),
          (error) => this.fail(error),
        );
        break;
      case "released":
        this.#close(false);
        break;
      default:
        this.host?.perform(command);
    }
  }

  #close(lost: boolean): void {
    this.#isClosed = true;
    this.host?.close(lost);
    this.#onClosed();
  }
}
