import assert from "node:assert/strict";
import { routeOf } from "../../../libs/protocol/guest.ts";
import { OUTCOME_UNKNOWN } from "../../../libs/protocol/records.ts";
import { RecentRequests } from "../../../libs/session/recent-requests.ts";
import { isGreedy, textOf } from "../agent/code.ts";
import { Guest } from "../agent/guest.ts";

/** One death in company and three crashes alone. */
const KILLS_TO_FAIL = 4;

/** One session's durable records, read without the core's `Fold` and checked as they arrive. */
export class Ledger {
  head = 0;
  /** The fence of the lock that is held, and of the last one that was given up. */
  lock;
  released;
  /** In the order accepted. */
  readonly tasks = new Map();
  readonly unfinished = [];
  state = "";
  /** How often each task's sandbox was killed from outside. */
  readonly kills = new Map<string, number>();
  readonly #bodies = new RecentRequests();
  readonly #world;
  readonly #lostNodes: Set<string>;
  #change: string | undefined;

  constructor(world, lostNodes: Set<string>) {
    this.#world = world;
    this.#lostNodes = lostNodes;
  }

  append(record): void {
    const position = ++this.head;
    const [task] = this.unfinished;
    if (record.type === "accepted") this.#accept(record);
    else if (record.type === "hibernated") {
      assert(record.reason === "drain" || !task, "G6: a session with unfinished tasks was hibernated");
    } else if (record.type === "woke") this.#change = undefined;
    else if (record.type === "started") {
      assert(task?.key === record.key && !task.started, "G2: a turn started out of order, or twice");
      task.started = true;
    } else {
      assert(task?.started, `G2: ${record.type} outside a turn`);
      if (record.type === "changed") this.#change = textOf(record.data);
      else if (record.type === "ended") this.#end(task, record);
      else if (record.type === "restarted") this.#restart(task, record);
      else this.#inTurn(task, { ...record, position });
    }
  }

  #accept(record): void {
    assert(!this.tasks.has(record.key), "G1: a task was accepted twice");
    const task = { ...record, started: false, ended: undefined, effects: new Map(), history: [] };
    this.tasks.set(record.key, task);
    this.unfinished.push(task);
  }

  #inTurn(task, record): void {
    task.history.push(record);
    if (record.type === "requested") {
      assert(!task.effects.has(record.effect), "G4: an effect was recorded twice");
      const route = routeOf(record.method, record.url);
      const closed = [...task.effects.values()].some((effect) => effect.unknown && effect.route === route);
      task.effects.set(record.effect, { ...record, route, closed, body: this.#bodies.apply(record), lock: this.lock });
    }
    if (record.type !== "responded") return;
    const effect = task.effects.get(record.effect);
    assert(!effect.done, "G4: a finished effect was answered again");
    effect.done = record.done;
    if (!record.error) return;
    effect.unknown = record.error.code === OUTCOME_UNKNOWN;
    const refused = effect.unknown && effect.closed && !effect.sent;
    this.#world.note(refused ? "refused on a closed route" : effect.unknown ? "unknown outcome" : "dropped response");
    const nodeWasLost = effect.lock !== this.lock && this.#lostNodes.has(effect.lock.node);
    assert(refused || nodeWasLost, `G4: ${record.error.code} without the loss of a node`);
  }

  #restart(task, { effect, from }): void {
    this.#world.note("restarted response");
    const isVoid = (it) => it.position >= from && (it.type !== "responded" || it.effect === effect);
    const effects = task.history.filter((it) => isVoid(it) && (it.type === "requested" || it.type === "stepped"));
    assert.equal(effects.length, 0, "G4: a response was restarted after an effect had followed it");
    task.history = task.history.filter((it) => !isVoid(it));
  }

  #end(task, record): void {
    assert.equal(record.key, task.key, "G2: a task ended out of order");
    task.ended = record;
    this.unfinished.shift();
    if (record.error) {
      this.#world.note("failed task");
      assert(isGreedy(task.input) || this.kills.get(task.key) >= KILLS_TO_FAIL, "G1: an innocent task failed");
      return;
    }
    // One uninterrupted run through the journal must say just what all the real runs said between them.
    const { said } = new Guest(task.input, [Buffer.from(this.state)], task.history).code;
    const expected = said.map(({ type, output }) => (type === "end" ? textOf(output) : type));
    assert.deepEqual([textOf(record.data)], expected, "G4: the result does not follow from the journal");
    assert.equal(this.#change, expected[0], "G1: a turn's change of state was lost");
    this.state += this.#change;
  }
}
