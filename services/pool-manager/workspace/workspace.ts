import { encode } from "../../../libs/protocol/codec.ts";
import { refusalOf } from "../../../libs/protocol/errors.ts";
import type { HttpRequest } from "../../../libs/protocol/guest.ts";
import type { FileJob, SandboxJob } from "../../../libs/protocol/jobs.ts";
import { assertWithin } from "../../../libs/protocol/limits.ts";
import type { AgentVersion } from "../../../libs/protocol/manifest.ts";
import type { ResponsePart } from "../../../libs/protocol/records.ts";
import type { Fold } from "../../../libs/session/fold.ts";
import type { Command } from "../../../libs/session/messages.ts";
import { doFileJob, type Place, unpack } from "../../../libs/workspace/file-jobs.ts";
import { unpackingError } from "../../../libs/workspace/job-errors.ts";
import { jobIn } from "../../../libs/workspace/job-schema.ts";
import { restorationOf } from "../../../libs/workspace/restore.ts";
import { Commands, type Order } from "./commands.ts";
import { Computer, hasSleepingProcesses } from "./computer.ts";
import { Ledger } from "./ledger.ts";
import { doProcessJob } from "./processes.ts";
import type { Setup, Surroundings } from "./surroundings.ts";

/** How much of a background process's work the loss of a node can take. */
const CHECKPOINT_MS = 30_000;

export type Unpack = Extract<Command, { type: "unpack" }>;

/** An awake session's files and code sandbox. It carries out jobs, and the core's commands about them. */
export class Workspace {
  readonly #around: Surroundings;
  readonly #ledger: Ledger;
  readonly #computer: Computer;
  readonly #commands: Commands;
  #inTurn = false;
  #jobs = 0;
  #heldBytes = 0;
  #closed = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(around: Surroundings, setup: Setup) {
    this.#around = around;
    this.#ledger = new Ledger(around.handle);
    this.#computer = new Computer(around, setup, this.#ledger.inOrder);
    this.#commands = new Commands(around, this.#ledger, this.#computer);
  }

  /** Whether a session's turn should find its background processes running. */
  static hasProcesses(fold: Fold, owner: string): boolean {
    return fold.hasRestarts || hasSleepingProcesses(owner);
  }

  beginTurn(setup: Setup): void {
    this.#inTurn = true;
    this.#computer.attend(setup);
    if (this.#wantsSandbox) this.#inBackground(this.#computer.ready());
  }

  endTurn(): void {
    this.#inTurn = false;
    if (!this.#wantsSandbox) this.#computer.stopWaiting();
    this.#restIfUnused();
  }

  /** Gives a function that aborts the job. */
  send(request: HttpRequest, order: Omit<Order, "signal">): () => void {
    const abort = new AbortController();
    const onPart = (part: ResponsePart): void => {
      if (!abort.signal.aborted) order.onPart(part);
    };
    const work = this.#do(request, { ...order, onPart, signal: abort.signal });
    this.#inBackground(work.catch((error) => onPart({ done: true, error: refusalOf(error) })));
    return () => abort.abort();
  }

  unpack({ key, files, restore }: Unpack, agent: AgentVersion): void {
    const work = async (): Promise<void> => {
      const place = this.#placeFor(agent);
      const made = restore
        ? restorationOf(place, files, restore.memento)
        : unpack(place, files).then((changes) => (changes.length > 0 ? encode(changes) : undefined));
      const outcome = await made.then(
        (data) => ({ data }),
        (error) => ({ error: unpackingError(error) }),
      );
      this.#around.handle({ type: "files", what: "unpacked", key, ...outcome });
      await this.#showChanges();
    };
    this.#inBackground(this.#ledger.inOrder(work));
  }

  /** The session is back at an earlier point, which its processes and unstored files are no part of. */
  startOver(): void {
    this.#computer.discard();
  }

  save(): void {
    this.#inBackground(this.#checkpoint().finally(() => this.#around.handle({ type: "files", what: "saved" })));
  }

  connect(ticket: number, refusal: string | undefined): void {
    this.#computer.connections.recorded(ticket, refusal);
  }

  /** `lost`: with its lock, so the sandbox may be ahead of the journal. */
  close(lost: boolean): void {
    this.#closed = true;
    clearTimeout(this.#timer);
    this.#computer.close(!lost && this.#jobs === 0);
  }

  get #wantsSandbox(): boolean {
    return Workspace.hasProcesses(this.#around.fold, this.#around.owner);
  }

  async #do(request: HttpRequest, order: Order): Promise<void> {
    const { job, bulk } = jobIn(request);
    this.#heldBytes += bulk.length;
    try {
      // They are in no record, so the limit on a turn's journal does not see them.
      assertWithin("the content of unfinished writes and commands", this.#heldBytes, "turnBytes", this.#around.limits);
      if (job.kind === "exec") await this.#commands.exec(job, bulk, order);
      else if ("name" in job) await this.#doProcessJob(job, order);
      else {
        // A write replaces whatever is there, so it need not know what that is.
        const checkpoint = job.kind === "write" ? undefined : this.#commands.checkpointFromNow();
        await this.#ledger.inOrder(() => this.#doFileJob(job, bulk, order, checkpoint));
      }
    } finally {
      this.#heldBytes -= bulk.length;
    }
  }

  async #doProcessJob(job: Exclude<SandboxJob, { kind: "exec" }>, order: Order): Promise<void> {
    const sandbox = await this.#computer.ready();
    await this.#ledger.inOrder(async () => {
      order.signal.throwIfAborted();
      const result = await doProcessJob(this.#around, order.setup, sandbox, job);
      if (job.kind === "spawn") this.#computer.setBusy(true);
      else if (job.kind === "stop") await this.#commands.checkpoint();
      order.onPart({ data: this.#encode(result, order), done: true });
    });
  }

  async #doFileJob(job: FileJob, bulk: Uint8Array, order: Order, checkpoint?: () => Promise<void>): Promise<void> {
    order.signal.throwIfAborted();
    // A workspace that is over its limit must still let files be removed.
    await checkpoint?.().catch(this.#around.warn);
    const { result, changes = [] } = await doFileJob(this.#placeFor(order.setup.agent), job, bulk);
    const data = this.#encode(result, order);
    order.signal.throwIfAborted();
    if (changes.length > 0) this.#computer.held?.expect(this.#around.fold.workspace.tree, changes);
    this.#ledger.file(changes);
    order.onPart({ data, done: true });
    await this.#showChanges().catch(this.#around.warn);
  }

  #encode(result: unknown, { setup }: Order): Uint8Array | undefined {
    if (result === undefined) return undefined;
    const data = encode(result);
    if (!(result instanceof Uint8Array)) assertWithin("the result", data.length, "valueBytes", this.#around.limits);
    return setup.mask()?.bytes(data) ?? data;
  }

  /** Running processes see a change at once. Otherwise the next command brings the sandbox up to date. */
  async #showChanges(): Promise<void> {
    const { fold, packs } = this.#around;
    if (this.#computer.busy || this.#commands.running > 0)
      await this.#computer.held?.restore(fold.workspace.tree, packs);
  }

  #placeFor(agent: AgentVersion): Place {
    const { fold, packs, limits, sandboxes } = this.#around;
    return { tree: fold.workspace.tree, packs, limits, diskBytes: sandboxes.codeLimitsOf(agent).diskBytes };
  }

  async #checkpoint(): Promise<void> {
    const checkpoint = this.#commands.checkpointFromNow();
    await this.#commands.afterKills();
    await this.#ledger.inOrder(checkpoint);
  }

  #inBackground(work: Promise<unknown>): void {
    this.#jobs++;
    void work
      .catch((error) => this.#closed || this.#around.warn(error))
      .finally(() => {
        this.#jobs--;
        this.#restIfUnused();
      });
  }

  #restIfUnused(): void {
    if (this.#closed) return;
    if (!this.#inTurn && this.#jobs === 0) {
      if (this.#computer.unsure && this.#computer.held) this.#inBackground(this.#checkpoint());
      else this.#computer.rest();
    }
    if (!this.#computer.busy) return;
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.#inBackground(this.#checkpoint());
    }, CHECKPOINT_MS);
  }
}
