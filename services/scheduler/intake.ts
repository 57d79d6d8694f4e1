import type { JsMsg } from "@nats-io/jetstream";
import { retry, retrying } from "../../libs/bus/retry.ts";
import type { AgentDirectory } from "../../libs/journal/agents.ts";
import { needsBlob, putBlob } from "../../libs/journal/blobs.ts";
import { type Address, agentPathOf } from "../../libs/protocol/address.ts";
import { type Refusal, refusalOf } from "../../libs/protocol/errors.ts";
import type { Handover, Task } from "../../libs/protocol/fleet.ts";
import type { Limits } from "../../libs/protocol/limits.ts";
import type { AgentVersion } from "../../libs/protocol/manifest.ts";
import type { BlobStore } from "../../libs/protocol/store.ts";
import { publicSubjects } from "../../libs/protocol/subjects.ts";
import { fromGateway, readTask, type Sender } from "./task-message.ts";

/** A task until it is settled. It has a `message` unless a gateway handed it over directly. */
export interface Delivery {
  message?: JsMsg;
  address: Address;
  sender: Sender;
}

export interface IntakeOptions {
  partition: number;
  partitions: number;
  limits: Limits;
  agents: AgentDirectory;
  store: BlobStore;
  onTask(delivery: Delivery, task: Task): void;
  onRefusal(delivery: Delivery, refusal: Refusal): void;
}

/** A task with no policy of its own has its agent's. */
function withBusyPolicy(task: Task, { manifest: { busy } }: AgentVersion): Task {
  const { purpose } = task;
  if (busy === "queue" || (purpose && purpose.kind !== "task")) return task;
  return { ...task, purpose: { ...purpose, kind: "task", busy: purpose?.busy ?? busy } };
}

/** Turns a partition's messages into tasks for known agents, keeping their order when one needs the store. */
export class Intake {
  readonly #options: IntakeOptions;
  readonly #prefixLength: number;
  /** The limits on unacknowledged messages and on handovers bound this. */
  #backlog: { delivery: Delivery; task: Task }[] = [];

  constructor(options: IntakeOptions) {
    this.#options = options;
    this.#prefixLength = publicSubjects.tasks(options.partition, "").length;
  }

  take(message: JsMsg): void {
    const { partition, partitions, limits, onRefusal } = this.#options;
    const address = message.subject.slice(this.#prefixLength);
    const delivery: Delivery = { message, address, sender: {} };
    const identify = (): { id: string; storedAt: number } => {
      const { streamSequence, timestampNanos } = message.info;
      return { id: `${streamSequence} ${timestampNanos}`, storedAt: Math.floor(Number(timestampNanos) / 1e6) };
    };
    let task: Task;
    try {
      task = readTask({ address, partition, data: message.data, identify }, delivery.sender, partitions, limits);
    } catch (error) {
      onRefusal(delivery, refusalOf(error));
      return;
    }
    this.#pass(delivery, task);
  }

  takeHandover([address, message]: Handover): void {
    const sender: Sender = {};
    this.#pass({ address, sender }, fromGateway(message, sender));
  }

  #pass(delivery: Delivery, task: Task): void {
    const { agents, onTask } = this.#options;
    const { address } = delivery;
    const agent = this.#backlog.length === 0 && !needsBlob(task.input) && agents.peek(agentPathOf(address));
    if (agent) onTask(delivery, withBusyPolicy(task, agent));
    else if (this.#backlog.push({ delivery, task }) === 1) void this.#work(this.#backlog);
  }

  reset(): void {
    this.#backlog = [];
  }

  async #work(backlog: { delivery: Delivery; task: Task }[]): Promise<void> {
    const { agents, onTask, onRefusal } = this.#options;
    const isCurrent = (): boolean => backlog === this.#backlog;
    const store = retrying(this.#options.store, () => isCurrent);
    for (let next = backlog[0]; next && isCurrent(); next = backlog[0]) {
      const { delivery, task } = next;
      try {
        const agent = await retry(() => agents.get(agentPathOf(delivery.address)), isCurrent);
        if (needsBlob(task.input)) task.input = await putBlob(store, delivery.address, task.input);
        if (isCurrent()) onTask(delivery, withBusyPolicy(task, agent));
      } catch (error) {
        if (isCurrent()) onRefusal(delivery, refusalOf(error));
      }
      backlog.shift();
    }
  }
}
