import { gitEnvironment } from "../../../libs/egress/proxy.ts";
import { decode } from "../../../libs/protocol/codec.ts";
import { DormouseError } from "../../../libs/protocol/errors.ts";
import type { Launch } from "../../../libs/protocol/workspace.ts";
import type { CodeSandbox } from "../../../libs/workspace/code-sandbox.ts";
import { Connections } from "./connections.ts";
import type { Setup, Surroundings } from "./surroundings.ts";

/** The lock under which each sandbox was last used. */
const lastEpochs = new WeakMap<CodeSandbox, number>();
/** By owner: each parked sandbox, and whether it has background processes. */
const parked = new Map<string, { sandbox: CodeSandbox; busy: boolean }>();

export const hasSleepingProcesses = (owner: string): boolean => parked.get(owner)?.busy === true;

/** A session's code sandbox: taken at first need, and held while a turn or a background process could miss it. */
export class Computer {
  readonly connections: Connections;
  /** It has background processes. */
  busy = false;
  /** Its last scan passed over files that may have changed. */
  unsure = false;
  #commands = 0;
  #closed = false;
  readonly #around: Surroundings;
  readonly #inOrder: <Result>(work: () => Promise<Result>) => Promise<Result>;
  #setup: Setup;
  #sandbox: CodeSandbox | undefined;
  /** The version that the held sandbox was chosen for. */
  #takenFor: string | undefined;
  #taking: { sandbox: Promise<CodeSandbox>; abort: AbortController } | undefined;
  #withdrawOffer: (() => void) | undefined;

  /** `inOrder` runs work when nothing else is reading or changing the workspace. */
  constructor(around: Surroundings, setup: Setup, inOrder: <Result>(work: () => Promise<Result>) => Promise<Result>) {
    this.#around = around;
    this.#setup = setup;
    this.#inOrder = inOrder;
    this.connections = new Connections(around.handle);
  }

  /** The sandbox, if it has one now. */
  get held(): CodeSandbox | undefined {
    return this.#sandbox?.isDead ? undefined : this.#sandbox;
  }

  /** A turn begins. */
  attend(setup: Setup): void {
    if (setup.agent.version !== this.#setup.agent.version) this.connections.closeAll();
    this.#setup = setup;
    this.#withdrawOffer?.();
  }

  async ready(): Promise<CodeSandbox> {
    const { held } = this;
    if (this.#closed) throw new DormouseError("unavailable", "the session has left this node");
    if (this.#taking) return this.#taking.sandbox;
    if (held && this.#takenFor === this.#setup.agent.version) return held;
    // The pool gives it back if it fits the new version.
    this.#park();
    const abort = new AbortController();
    const sandbox = this.#take(abort.signal).finally(() => {
      if (this.#taking?.abort === abort) this.#taking = undefined;
    });
    this.#taking = { sandbox, abort };
    return sandbox;
  }

  /** Leaves the pool's queue. */
  stopWaiting(): void {
    if (this.held) return;
    this.#taking?.abort.abort();
    this.#taking = undefined;
  }

  setBusy(busy: boolean): void {
    if (busy === this.busy) return;
    this.busy = busy;
    this.#report();
  }

  setUnsure(unsure: boolean): void {
    if (unsure === this.unsure) return;
    this.unsure = unsure;
    this.#report();
  }

  /** Counts commands from their start until their changes are stored or undone. */
  countCommand(step: 1 | -1): void {
    this.#commands += step;
    if (this.#commands === Math.max(0, step)) this.#report();
  }

  /** Apart from what commands are changing now. */
  get mayHaveUnsaved(): boolean {
    return this.busy || this.unsure;
  }

  /** No turn and no job is using it. */
  rest(): void {
    const { held } = this;
    this.#withdrawOffer?.();
    if (held && this.busy) this.#withdrawOffer = this.#around.sandboxes.offerCode(held, this.#around.giveWay);
    else this.#park();
  }

  /** Ends its sandbox, held or parked. */
  discard(): void {
    const { owner } = this.#around;
    for (const sandbox of [this.held, parked.get(owner)?.sandbox]) sandbox?.destroy();
    parked.delete(owner);
    this.#park();
  }

  /** `keep`: the session may come back for it. */
  close(keep: boolean): void {
    this.#closed = true;
    this.#taking?.abort.abort();
    this.#withdrawOffer?.();
    if (!keep || this.#taking) this.held?.destroy();
    else this.#park();
    this.connections.closeAll();
  }

  #report(): void {
    const unsaved = this.mayHaveUnsaved || this.#commands > 0;
    this.#around.handle({ type: "files", what: "busy", busy: this.busy, unsaved });
  }

  #park(): void {
    const { held } = this;
    const { sandboxes, owner } = this.#around;
    this.#sandbox = undefined;
    this.setUnsure(false);
    if (!held) {
      this.setBusy(false);
      return;
    }
    this.connections.closeAll();
    held.onConnection = (socket) => socket.destroy();
    parked.set(owner, { sandbox: held, busy: this.busy });
    sandboxes.parkCode(held, owner);
  }

  async #take(signal: AbortSignal): Promise<CodeSandbox> {
    const { sandboxes, owner, epoch } = this.#around;
    const { agent } = this.#setup;
    const sandbox = await sandboxes.takeCode(agent, owner, signal);
    const lastEpoch = lastEpochs.get(sandbox);
    const hasProcesses = parked.get(owner)?.sandbox === sandbox && hasSleepingProcesses(owner);
    parked.delete(owner);
    // If the session has been awake elsewhere since, it may have stopped these processes there.
    if (signal.aborted || (hasProcesses && (lastEpoch as number) < epoch - 1)) {
      sandbox.destroy();
      signal.throwIfAborted();
      return this.#take(signal);
    }
    if (lastEpoch !== epoch) this.#watch(sandbox);
    lastEpochs.set(sandbox, epoch);
    const { exclude = [], env, git = [] } = agent.manifest.codeSandbox ?? {};
    sandbox.configure({ exclude, env: { ...gitEnvironment(git), ...env } });
    sandbox.onConnection = (socket) => this.connections.accept(socket, this.#setup);
    this.#sandbox = sandbox;
    this.#takenFor = agent.version;
    this.setBusy(hasProcesses);
    if (lastEpoch === epoch || hasProcesses) return sandbox;
    await this.#inOrder(() => this.#furnish(sandbox, lastEpoch !== undefined)).catch((error) => {
      sandbox.destroy();
      throw error;
    });
    return sandbox;
  }

  /** Brings a new or reused sandbox to the journal's record. */
  async #furnish(sandbox: CodeSandbox, reused: boolean): Promise<void> {
    const { fold, packs, warn } = this.#around;
    if (reused) await sandbox.rescan();
    await sandbox.restore(fold.workspace.tree, packs);
    for (const [name, launch] of fold.workspace.restarts) {
      // One whose folder has gone must not keep the session from its sandbox for good.
      await sandbox.spawn(name, decode<Launch>(launch)).catch(warn);
      this.setBusy(true);
    }
  }

  #watch(sandbox: CodeSandbox): void {
    const { owner } = this.#around;
    // Weak, or a parked sandbox would keep its sleeping session in memory.
    const computer = new WeakRef(this);
    void sandbox.exited.then(forgetter(sandbox, owner, computer));
  }

  /** The sandbox has ended, and its processes with it. */
  lost(sandbox: CodeSandbox): void {
    if (this.#sandbox !== sandbox) return;
    this.#sandbox = undefined;
    this.#withdrawOffer?.();
    this.connections.closeAll();
    this.setBusy(false);
  }
}

const forgetter = (sandbox: CodeSandbox, owner: string, computer: WeakRef<Computer>) => (): void => {
  if (parked.get(owner)?.sandbox === sandbox) parked.delete(owner);
  computer.deref()?.lost(sandbox);
};
