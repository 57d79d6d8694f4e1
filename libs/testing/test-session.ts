import { TaskFailedError } from "../client/errors.ts";
import { tenantOf } from "../protocol/address.ts";
import type { BusyPolicy, SessionEvent, TaskBody } from "../protocol/api.ts";
import { DormouseError, errorOf } from "../protocol/errors.ts";
import { isRefusal, type Verdict } from "../protocol/fleet.ts";
import { LABEL, LABEL_RULE } from "../protocol/guest.ts";
import type { FileJob } from "../protocol/jobs.ts";
import { DEFAULT_LIMITS } from "../protocol/limits.ts";
import { NO_INPUT, type Payload } from "../protocol/payload.ts";
import type { Purpose, TaskRecord } from "../protocol/records.ts";
import { splitTaskId, type TaskKey } from "../protocol/task-key.ts";
import type { InputOf, OutputOf, StateOf } from "../sdk/agent.ts";
import type { Files } from "../sdk/workspace.ts";
import { eventOf, taskOf } from "../session/public.ts";
import { encodeInput } from "../state/input.ts";
import { decodeValue } from "../state/value.ts";
import { refusalOfUpload } from "../transfer/upload.ts";
import type { Done } from "../workspace/file-jobs.ts";
import { filesDoneBy } from "./memory-files.ts";
import type { MemoryFleet } from "./memory-fleet.ts";
import type { MemorySession } from "./memory-session.ts";

type TaskName = Pick<TaskBody, "task_id">;

/** Nothing in memory is a blob. */
const decode = (payload: Payload): unknown => decodeValue(payload as Uint8Array);

/** One session of an agent under test. Only `run` and `result` move the clock. */
export class TestSession<Agent = unknown> {
  /** Its workspace. A change is an upload, so it goes in after the tasks that have not ended yet. */
  readonly files: Files = filesDoneBy((job, bulk) => this.#doFileJob(job, bulk));
  readonly #fleet: MemoryFleet;
  readonly #session: MemorySession;

  constructor(fleet: MemoryFleet, session: MemorySession) {
    this.#fleet = fleet;
    this.#session = session;
  }

  /** For the replay check. */
  static internalsOf(session: TestSession, task: TaskName): { session: MemorySession; key: TaskKey } {
    return { session: session.#session, key: session.#recordOf(task).key };
  }

  /** Sends a task, and gives it as it stands once the agent can get no further without time passing. */
  async send(input: InputOf<Agent>, { busy }: { busy?: BusyPolicy } = {}): Promise<TaskBody<OutputOf<Agent>>> {
    const key = await this.#submit({ kind: "task", busy }, input);
    await this.#catchUp();
    return this.#bodyOf(key);
  }

  /** Sends a task and gives its output, moving the clock as far as that takes. Throws `TaskFailedError` if it fails. */
  async run(input: InputOf<Agent>): Promise<OutputOf<Agent>> {
    const task = await this.result(this.#bodyOf(await this.#submit({ kind: "task" }, input)));
    if (task.status !== "completed") throw new TaskFailedError(task);
    return task.output as OutputOf<Agent>;
  }

  /** Gives the task once it has ended, however it ended, moving the clock as far as that takes. */
  async result(task: TaskName): Promise<TaskBody<OutputOf<Agent>>> {
    const { key } = this.#recordOf(task);
    const { time, journal } = this.#session;
    if (await time.advanceUntil(() => journal.lookUp(key)?.type === "ended")) return this.#bodyOf(key);
    const asks = [...(journal.foldTo().turn?.waits.open.values() ?? [])];
    const waits = asks.map((ask) => (ask.kind === "signal" ? `the signal "${ask.name}"` : `ctx.${ask.kind}`));
    const message = `time alone will not end the task: its session is waiting for ${waits.join(" and ") || "ever"}`;
    throw new DormouseError("invalid_request", message);
  }

  /** The task as it stands now. */
  async task(task: TaskName): Promise<TaskBody<OutputOf<Agent>>> {
    await this.#catchUp();
    return this.#bodyOf(this.#recordOf(task).key);
  }

  async signal(name: string, data: unknown = null, { sender = "test" }: { sender?: string } = {}): Promise<void> {
    if (!LABEL.test(name)) throw new DormouseError("invalid_request", `a signal's name is ${LABEL_RULE}`);
    await this.#submit({ kind: "signal", name, sender }, data);
    await this.#catchUp();
  }

  async cancel(task: TaskName): Promise<TaskBody<OutputOf<Agent>>> {
    const { key, trace } = this.#recordOf(task);
    this.#fleet.deliver(this.#session.address, { key, trace, input: NO_INPUT, purpose: { kind: "cancel" } });
    return this.task(task);
  }

  /** As the last turn that ended left it, and as `serialize` gives it. */
  async state(): Promise<StateOf<Agent>> {
    await this.#catchUp();
    return this.#session.journal.stateAt() as StateOf<Agent>;
  }

  /** Its events so far: all, or those of one type. */
  async events(type?: string): Promise<SessionEvent[]> {
    await this.#catchUp();
    const { address, journal } = this.#session;
    return journal.entries.flatMap(({ at, record }, index) => {
      const event = eventOf(address, index + 1, at, record);
      if (!event || (type !== undefined && event.head.type !== type)) return [];
      const { head, fields, value } = event;
      return { ...head, data: !value ? fields : fields ? { ...fields, output: decode(value) } : decode(value) };
    });
  }

  /** What its turns have written with `ctx.log` and `console`. */
  async logs(): Promise<string[]> {
    await this.#catchUp();
    return this.#session.journal.entries.flatMap(({ record }) => (record.type === "logged" ? record.text : []));
  }

  async #doFileJob(job: FileJob, bulk?: Uint8Array): Promise<Done> {
    const { files } = this.#session;
    await this.#catchUp();
    if (job.kind !== "write" && job.kind !== "mkdir" && job.kind !== "remove") return files.do(job);
    const key = await this.#submit({ kind: "upload", files: await files.parcelFor(job, bulk) }, null);
    const { error } = this.#bodyOf(key);
    if (error) throw errorOf(refusalOfUpload(error));
    return {};
  }

  #catchUp(): Promise<void> {
    return this.#fleet.time.advanceTo(this.#fleet.time.now);
  }

  async #submit(purpose: Purpose, input: unknown): Promise<TaskKey> {
    const verdicts: Verdict[] = [];
    const bytes = encodeInput(input, DEFAULT_LIMITS);
    const key = this.#fleet.send(this.#session.address, purpose, bytes, (verdict) => verdicts.push(verdict));
    await this.#fleet.time.settle();
    const refusal = verdicts.find(isRefusal);
    if (refusal) throw errorOf(refusal);
    return key;
  }

  #recordOf({ task_id }: TaskName): TaskRecord {
    const { address, journal } = this.#session;
    const record = journal.lookUp(splitTaskId(tenantOf(address), String(task_id))?.key ?? "");
    if (!record) throw new DormouseError("not_found", "the session has no task with this id");
    return record;
  }

  #bodyOf(key: TaskKey): TaskBody<OutputOf<Agent>> {
    const { address, journal } = this.#session;
    const { output, ...task } = taskOf(address, journal.lookUp(key) as TaskRecord);
    return output ? { ...task, output: decode(output) as OutputOf<Agent> } : task;
  }
}
