import { pack } from "../../../libs/journal/packing.ts";
import type { Lock, LockRequest } from "../../../libs/protocol/store.ts";
import type { Command, Event } from "../../../libs/session/messages.ts";
import { Session } from "../../../libs/session/session.ts";
import { foldOf } from "./load.ts";
import { TurnHost } from "./turn-host.ts";

const LINGER_MS = 15;

/** The real `Session` under one lock, with its commits and look-ups carried out. */
export class HeldSession {
  readonly node;
  readonly fence;
  readonly #core: Session;
  readonly #turns: TurnHost;
  #closed = false;

  constructor(node, { address, attempt }: LockRequest, lock: Lock) {
    const { fleet, name, runsTurns } = node;
    this.node = node;
    this.fence = { address, epoch: lock.epoch, node: name, attempt };
    const fold = foldOf(lock);
    this.#core = new Session({ ...lock, address, fold, limits: fleet.limits, node: runsTurns ? name : undefined });
    this.#turns = new TurnHost(this);
    fleet.world.note(runsTurns ? "lock" : "lock with no node", `${name} ${address} epoch ${lock.epoch}`);
    if (lock.snapshot) fleet.world.note("wake from a snapshot", address);
  }

  handle(event: Event): void {
    if (this.#closed) return;
    for (const command of this.#core.handle(event)) {
      this.node.fleet.checker.commanded(this.fence, command, event);
      this.#perform(command);
    }
  }

  #perform(command: Command): void {
    if (command.type === "commit") this.node.after(command.urgent ? 0 : LINGER_MS, () => this.#commit());
    else if (command.type === "answer") command.caller(command.answer);
    else if (command.type === "released") this.#close();
    else if (command.type === "look-up") {
      const { query, keys } = command;
      this.#persist("lookUp", { ...this.fence, keys }, (found) => this.handle({ type: "looked-up", query, found }));
    } else this.#turns.perform(command);
  }

  #commit(): void {
    const commit = this.#closed ? undefined : this.#core.takeCommit();
    if (!commit) return;
    const { after, records, snapshot, ...facts } = commit;
    const entry = pack({ after, at: this.node.world.now, records });
    const packed = snapshot && { position: snapshot.position, data: pack(snapshot) };
    this.#persist("commit", { ...this.fence, ...facts, entry, snapshot: packed }, (outcome) => {
      if (outcome === "committed") return this.handle({ type: "committed" });
      this.node.world.note("fenced", `${this.node.name} ${this.fence.address}`);
      for (const command of this.#core.abandon()) {
        this.node.fleet.checker.commanded(this.fence, command);
        this.#perform(command);
      }
      this.#close();
    });
  }

  /** Calls the store until it answers. */
  #persist(method: string, request: object, then: (answer) => void): void {
    this.node.fleet.store.ask(this.node, method, request, (answer) => {
      if (this.#closed) return;
      if (answer) then(answer);
      else this.#persist(method, request, then);
    });
  }

  #close(): void {
    this.#closed = true;
    this.node.held.delete(this.fence.address);
  }
}
