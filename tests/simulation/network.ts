import type { Process, World } from "./world.ts";

const TIMEOUT_MS = 1500;
const LONGEST_DELAY_MS = 3000;

/** Messages between processes. Each chance is in percent; at 0, a link keeps its order and loses nothing. */
export class Network {
  weather = { drop: 0, repeat: 0, delay: 0 };
  readonly #world: World;

  constructor(world: World) {
    this.#world = world;
  }

  send(from: Process, to: Process, arrive: () => void): void {
    const { random } = this.#world;
    const { drop, repeat, delay } = this.weather;
    if (!random.percent(drop)) this.carry(from, to, random.percent(delay) ? this.#someDelay() : 0, arrive);
    if (random.percent(repeat)) this.carry(from, to, this.#someDelay(), arrive);
  }

  /** Sends one copy whatever the weather. */
  carry(from: Process, to: Process, delay: number, arrive: () => void): void {
    if (Math.max(from.cutOffUntil, to.cutOffUntil) > this.#world.now) return;
    to.after(from.latency + to.latency + delay, arrive);
  }

  /** `serve` may run any number of times. `then` runs once: with the first answer, or with none at the time-out. */
  call(from: Process, to: Process, serve: (reply: (answer) => void) => void, then: (answer?) => void): void {
    let waiting = true;
    const settle = (answer?): void => {
      if (!waiting) return;
      waiting = false;
      then(answer);
    };
    this.send(from, to, () => serve((answer) => this.send(to, from, () => settle(answer))));
    from.after(this.#world.random.pick([TIMEOUT_MS, TIMEOUT_MS / 10]), settle);
  }

  #someDelay(): number {
    const { random } = this.#world;
    return random.below(random.pick([30, 300, LONGEST_DELAY_MS]));
  }
}
