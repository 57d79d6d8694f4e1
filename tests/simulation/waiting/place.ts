import assert from "node:assert/strict";
import { DEFAULT_LIMITS } from "../../../libs/protocol/limits.ts";
import { isTaskRecord } from "../../../libs/protocol/records.ts";
import { Fold } from "../../../libs/session/fold.ts";
import { Session } from "../../../libs/session/session.ts";
import type { World } from "../world.ts";
import { ScriptedGuest } from "./script.ts";

const SURVEY_MS = 250;
const RULES = { isIdempotent: () => false, calls: ["agent"], taskTokens: Infinity, sessionTokens: Infinity };

/** One session's journal, and the real `Session` on whichever node has it. */
export class Place {
  readonly journal = [];
  /** What the last commits told the store. */
  readonly stored = { unfinished: 0, asleep: false, wakeAt: 0, newestStamp: -1 };
  /** The chance, in percent, that the node dies after a commit, and that a dispatch finds no node. */
  danger = 0;
  readonly #world: World;
  readonly #address: string;
  readonly #post: (record) => void;
  /** Steps that have been started since the last crash. */
  readonly #steps = new Set<string>();
  #core: Session | undefined;
  #sandbox: { task; guest?: ScriptedGuest } | undefined;
  #alarm: object | undefined;
  #linger: object | undefined;
  #dispatches = 0;

  constructor(world: World, address: string, post: (record) => void) {
    this.#world = world;
    this.#address = address;
    this.#post = post;
    this.#survey();
  }

  get fold(): Fold {
    const fold = Fold.empty(0);
    for (const record of this.journal) fold.apply(record);
    return fold;
  }

  dispatch(tasks, caller = (_) => {}): void {
    const address = this.#address;
    const node = this.#world.random.percent(this.danger) ? undefined : "node";
    const { newestStamp } = this.stored;
    this.#core ??= new Session({ address, fold: this.fold, newestStamp, limits: DEFAULT_LIMITS, node });
    const dispatch = { address, lease: 1, id: ++this.#dispatches, tasks };
    this.#handle({ type: "dispatch", dispatch, caller, now: this.#world.now });
  }

  crash(): void {
    this.#core = undefined;
    this.#sandbox = undefined;
    this.#steps.clear();
  }

  drain(): void {
    this.#handle({ type: "drain" });
  }

  #survey(): void {
    const { unfinished, asleep, wakeAt } = this.stored;
    if (!this.#core && ((unfinished > 0 && !asleep) || (wakeAt > 0 && wakeAt <= this.#world.now))) this.dispatch([]);
    this.#world.after(SURVEY_MS, () => this.#survey());
  }

  #handle(event): void {
    for (const command of this.#core?.handle(event) ?? []) this.#perform(command);
  }

  /** Runs `action` unless the node has lost the session by then. */
  #later(delay: number, action: () => void): void {
    const core = this.#core;
    this.#world.after(Math.max(0, delay), () => core && core === this.#core && action());
  }

  #inSandbox(delay: number, action: () => void): void {
    const sandbox = this.#sandbox;
    this.#later(delay, () => sandbox === this.#sandbox && action());
  }

  #perform(command): void {
    const world = this.#world;
    const { random } = world;
    switch (command.type) {
      case "commit":
        this.#later(random.below(10), () => this.#commit());
        break;
      case "answer":
        command.caller(command.answer);
        break;
      case "look-up": {
        const latest = (key) => this.journal.findLast((it) => isTaskRecord(it) && it.key === key) ?? null;
        const found = command.keys.map(latest);
        this.#later(random.below(10), () => this.#handle({ type: "looked-up", query: command.query, found }));
        break;
      }
      case "released":
        this.#core = undefined;
        break;
      case "alarm":
        this.#alarm = command;
        if (!Number.isFinite(command.at)) break;
        this.#later(command.at - world.now, () => {
          if (this.#alarm === command) this.#handle({ type: "time", now: world.now, isDeclared: () => true });
        });
        break;
      case "pause":
        this.#linger = command;
        this.#inSandbox(command.lingerMs, () => {
          if (this.#linger === command) this.#handle({ type: "lingered", now: world.now });
        });
        break;
      case "resume":
        this.#linger = undefined;
        break;
      case "find-sandbox":
        this.#sandbox = { task: command.task };
        this.#inSandbox(random.below(40), () => this.#handle({ type: "sandbox-ready", version: "v1", rules: RULES }));
        break;
      case "run":
        this.#run(command.history);
        break;
      case "deliver":
        this.#inSandbox(1, () => this.#sandbox.guest.receive());
        break;
      case "interrupt":
        this.#inSandbox(1, () => this.#sandbox.guest.interrupt(command.error));
        break;
      case "leave-sandbox":
        this.#sandbox = undefined;
        break;
    }
  }

  #run(history): void {
    const { task } = this.#sandbox;
    const sandbox = {
      now: () => this.#world.now,
      later: (delay, action) => this.#inSandbox(delay, action),
      say: (message) => this.#inSandbox(1, () => this.#handle({ type: "guest", message })),
      onStep: (effect, isLong) => {
        const step = `${task.key} ${effect}`;
        assert(this.fold.turn?.interruption || !this.#steps.has(step), "a step was started twice without a crash");
        this.#steps.add(step);
        if (isLong) this.#world.note("a tool that runs for minutes");
      },
    };
    this.#sandbox.guest = new ScriptedGuest(sandbox, task.input, history);
  }

  #commit(): void {
    const { random } = this.#world;
    const commit = this.#core.takeCommit();
    if (!commit) return;
    const { records, unfinished, asleep, wakeAt = this.stored.wakeAt, newestStamp } = commit;
    this.journal.push(...records);
    Object.assign(this.stored, { unfinished, asleep, wakeAt, newestStamp });
    for (const record of records) {
      this.#world.note(record.error?.code ?? record.type, `${this.#address} ${record.key ?? record.effect ?? ""}`);
      if (record.type === "posted") this.#post(record);
    }
    if (random.percent(this.danger)) this.crash();
    else this.#later(random.below(20), () => this.#handle({ type: "committed" }));
  }
}
