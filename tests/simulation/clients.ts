import { partitionOf } from "../../libs/protocol/address.ts";
import { isRefusal, type Task } from "../../libs/protocol/fleet.ts";
import { digestOf, taskKeyFor } from "../../libs/protocol/task-key.ts";
import type { Fleet } from "./fleet/fleet.ts";
import { Process } from "./world.ts";

const REPEAT_MS = 1000;
/** Inputs are padded to these sizes. The large ones bring on snapshots, and commits that are cut. */
const SIZES = [0, 0, 0, 0, 0, 0, 0, 20_000, 20_000, 120_000];

/** Sends tasks to a few sessions, each again and again until its receipt comes. */
export class Clients extends Process {
  /** Tasks without their receipt, or their conflict. */
  waiting = 0;
  /** When each burst of tasks is first sent. */
  readonly busyTimes: number[] = [];
  readonly #fleet: Fleet;

  constructor(fleet: Fleet, duration: number) {
    super(fleet.world, "clients");
    this.#fleet = fleet;
    const { random } = this.world;
    const sessions = 1 + random.below(3);
    for (let bursts = 3 + random.below(6); bursts > 0; bursts--) {
      const address = `acme.support.s${random.below(sessions)}`;
      const time = random.below(duration);
      this.busyTimes.push(time);
      const size = random.pick(SIZES);
      for (let count = random.pick([1, 1, 2, 4]); count > 0; count--) {
        // Keys have no stamp, or one from a clock that may be wrong.
        const key = taskKeyFor(address, `${bursts} ${count}`, random.pick([0, time, time, random.below(duration)]));
        const task = this.#taskOf(key, size);
        const repeat = random.pick([undefined, undefined, task, this.#taskOf(key, 0)]);
        this.#submit(time, address, task, () => repeat && this.#submit(random.below(3000), address, repeat));
      }
    }
  }

  #taskOf(key: string, size: number): Task {
    const { random } = this.world;
    const number = String(random.below(1e9));
    const input = Buffer.alloc(number.length + size, " ");
    input.write(number);
    const waiter = random.percent(50) ? { gateway: this.name, ticket: 0 } : undefined;
    return { key, trace: number, inputHash: digestOf(number), input, waiter };
  }

  #submit(delay: number, address: string, task: Task, then = (): void => {}): void {
    const { network, streams } = this.#fleet;
    const stream = streams[partitionOf(address, streams.length)];
    let settled = false;
    const onVerdict = (verdict): void => {
      if (settled || (isRefusal(verdict) && verdict.code !== "idempotency_conflict")) return;
      settled = true;
      this.waiting--;
      then();
    };
    const publish = (): void => {
      if (settled) return;
      network.send(this, stream, () => stream.publish({ address, task, sender: this, onVerdict }));
      this.after(REPEAT_MS, publish);
    };
    this.waiting++;
    this.after(delay, publish);
  }
}
