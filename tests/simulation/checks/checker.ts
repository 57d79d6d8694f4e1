import assert from "node:assert/strict";
import { endOf, unpackEntry } from "../../../libs/journal/packing.ts";
import { partitionOf } from "../../../libs/protocol/address.ts";
import { isRefusal } from "../../../libs/protocol/fleet.ts";
import { isUnsafe, textOf } from "../agent/code.ts";
import { foldOf } from "../fleet/load.ts";
import { Ledger } from "./ledger.ts";

const sameLock = (a, b): boolean => a?.epoch === b.epoch && a.node === b.node && a.attempt === b.attempt;
const gistOf = (ended): string | undefined => ended && (ended.error?.message ?? textOf(ended.data));

/** Watches the store and all that leaves a session, and throws at the first breach of G1 to G4. */
export class Checker {
  /** Nodes that have crashed, been silent, or stopped in the middle of a turn. */
  readonly lostNodes = new Set<string>();
  readonly ledgers = new Map<string, Ledger>();
  readonly #world;
  /** By session, the tasks in the order in which the stream first had them; false once one is owed no place. */
  readonly #queues = new Map<string, Map<string, boolean>>();
  readonly #unsafeSent = new Set<string>();

  constructor(world) {
    this.#world = world;
  }

  ledger(address: string): Ledger {
    if (!this.ledgers.has(address)) this.ledgers.set(address, new Ledger(this.#world, this.lostNodes));
    return this.ledgers.get(address);
  }

  queued(address: string, key: string): void {
    const queue = this.#queues.get(address) ?? new Map();
    this.#queues.set(address, queue.set(key, queue.get(key) ?? true));
  }

  lostItsPlace(address: string, key: string): void {
    this.#queues.get(address).set(key, false);
  }

  sandboxKilled(address: string, key: string): void {
    const { kills } = this.ledger(address);
    kills.set(key, (kills.get(key) ?? 0) + 1);
    this.#world.note("sandbox killed", address);
  }

  locked({ address, node, attempt }, lock): void {
    const ledger = this.ledger(address);
    const fence = { epoch: lock.epoch, node, attempt };
    if (!sameLock(ledger.lock, fence)) ledger.lock = fence;
    this.stored(address, lock);
  }

  evicted(node: string, partition: number, partitions: number): void {
    for (const [address, ledger] of this.ledgers) {
      if (ledger.lock?.node === node && partitionOf(address, partitions) === partition) ledger.lock = undefined;
    }
  }

  /** The store has answered "committed". */
  committed(request): void {
    const { address, release } = request;
    const ledger = this.ledger(address);
    const entry = unpackEntry(request.entry);
    if (release && sameLock(ledger.released, request) && endOf(entry) === ledger.head) return;
    assert(sameLock(ledger.lock, request), "G2: a superseded node committed");
    if (entry.after === ledger.head && entry.records.length > 0) {
      this.#world.note("commit", `${request.node} ${address} ${entry.records.map(({ type }) => type)}`);
      for (const record of entry.records) {
        if (record.type === "accepted") this.#checkOrder(address, record.key);
        ledger.append(record);
      }
    }
    assert.equal(request.unfinished, ledger.unfinished.length, "G1: the store has a wrong count of unfinished tasks");
    if (release) [ledger.lock, ledger.released] = [undefined, request];
  }

  /** A snapshot and the records after it must add up to what all the records do. */
  stored(address: string, image): void {
    const { head, state, unfinished } = this.ledger(address);
    const fold = foldOf(image);
    assert.deepEqual(
      [fold.position, textOf(...fold.state), [...fold.inbox.keys()]],
      [head, state, unfinished.map(({ key }) => key)],
      "G1: the stored session is not the sum of its records",
    );
  }

  /** The core has given `command` in answer to `event`. */
  commanded(fence, command, event?): void {
    const shows = command.type === "fetch" || command.type === "result" || command.answer?.verdicts;
    if (!shows) return;
    const ledger = this.ledger(fence.address);
    if (command.type === "fetch") this.#effectStarts(fence, ledger.tasks.get(command.key), command);
    if (command.type === "result") {
      const { ended } = ledger.tasks.get(command.ended.key) ?? {};
      assert.equal(gistOf(ended), gistOf(command.ended), "G1: a result left that the journal does not have");
      this.#world.note("result");
    }
    // All that a superseded node may still let out is what its last commit had made durable.
    assert(sameLock(ledger.lock, fence) || event?.type === "committed", "G3: a superseded node showed something");
  }

  verdictLeaves(address: string, { key, inputHash }, verdict): void {
    const task = this.ledger(address).tasks.get(key);
    if (isRefusal(verdict)) {
      this.#world.note(verdict.code, address);
      if (verdict.code === "idempotency_conflict") assert(task && task.inputHash !== inputHash, "G1: a false conflict");
      else this.lostItsPlace(address, key);
      return;
    }
    assert.equal(task?.inputHash, inputHash, "G1: a receipt left for a task that the journal does not have");
    const reached = ["queued", task.started && "running", task.ended && (task.ended.error ? "failed" : "completed")];
    assert(reached.includes(verdict.status), `G1: a receipt said ${verdict.status} before the journal did`);
    assert.equal(verdict.trace, task.trace, "G1: a receipt has another trace than its task");
  }

  #effectStarts(fence, task, { effect: number, request }): void {
    const effect = task?.effects.get(number);
    assert(effect, "G3: an effect started before its record was durable");
    assert.deepEqual([effect.url, effect.body], [request.url, request.body], "G3: the record is of another request");
    const isCurrent = sameLock(this.ledger(fence.address).lock, fence);
    assert(!(isCurrent && effect.done), "G4: a finished effect was started again");
    if (effect.sent) this.#world.note("safe request repeated");
    effect.sent = true;
    if (!isUnsafe(request.url)) return;
    // The URL names the intent, so this also catches the code's own retry, which is another effect.
    const intent = `${task.key} ${request.url}`;
    assert(!this.#unsafeSent.has(intent), "G4: an unsafe effect was sent twice");
    this.#unsafeSent.add(intent);
  }

  #checkOrder(address: string, key: string): void {
    const { tasks } = this.ledger(address);
    for (const [earlier, owed] of this.#queues.get(address)) {
      if (earlier === key) return;
      assert(!owed || tasks.has(earlier), "G2: a task overtook one that was sent before it");
    }
  }
}
