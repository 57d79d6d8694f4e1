import { Random } from "./random.ts";

/** Virtual time in milliseconds. Whatever is due at the same time runs in the order in which it was asked for. */
export class World {
  now = 0;
  readonly random: Random;
  /** What happened, for reading a failure. */
  readonly story: string[] = [];
  /** The kinds of situation that the run came to. */
  readonly met = new Set<string>();
  readonly #due = new Map<number, (() => void)[]>();

  constructor(seed: number) {
    this.random = new Random(seed);
  }

  after(delay: number, action: () => void): void {
    const time = this.now + delay;
    if (!this.#due.get(time)?.push(action)) this.#due.set(time, [action]);
  }

  run(duration: number): void {
    for (const end = this.now + duration; this.now < end; this.now++) {
      const actions = this.#due.get(this.now);
      if (!actions) continue;
      for (const action of actions) action();
      this.#due.delete(this.now);
    }
  }

  note(situation: string, detail = ""): void {
    this.met.add(situation);
    this.story.push(`${this.now} ${situation} ${detail}`);
  }
}

/** Something that can crash, be frozen, or be cut off from the network. */
export class Process {
  readonly world: World;
  readonly name: string;
  readonly latency: number;
  dead = false;
  frozenUntil = 0;
  cutOffUntil = 0;

  constructor(world: World, name: string) {
    this.world = world;
    this.name = name;
    this.latency = 1 + world.random.below(8);
  }

  after(delay: number, action: () => void): void {
    this.world.after(delay, () => {
      if (this.dead) return;
      if (this.frozenUntil > this.world.now) this.after(this.frozenUntil - this.world.now, action);
      else action();
    });
  }

  every(period: number, action: () => void): void {
    const round = (): void => {
      action();
      this.after(period, round);
    };
    this.after(0, round);
  }
}
