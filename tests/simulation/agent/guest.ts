import assert from "node:assert/strict";
import type { TurnMessage } from "../../../libs/protocol/guest.ts";
import type { ResponsePart, TurnRecord } from "../../../libs/protocol/records.ts";
import { listIn } from "../../../libs/session/replay.ts";
import type { Random } from "../random.ts";
import { Code, textOf } from "./code.ts";

interface Sandbox {
  random: Random;
  later(delay: number, action: () => void): void;
  send(message: TurnMessage): void;
  exhaustMemory(): void;
}

const gistOf = (it): string => it?.hash ?? it?.route ?? (it?.data && textOf(it.data));

/** Runs the code through the history that it is given, and then, if asked to, on from there. */
export class Guest {
  readonly code: Code;
  /** Parts that the code has not seen yet. */
  readonly #unseen = new Map<number, ResponsePart[]>();
  #sandbox: Sandbox;
  #runningStep: string | undefined;

  constructor(input: Uint8Array, state: Uint8Array[], history: TurnRecord[]) {
    this.code = new Code(input, textOf(...state));
    for (const record of history) {
      if (record.type === "responded") listIn(this.#unseen, record.effect).push(record);
      else if (record.type === "seen") this.code.see(record.effect, this.#unseen.get(record.effect).shift());
      else if (record.type === "stepped") this.code.stepped(record.data);
      else assert.equal(gistOf(this.code.said.shift()), gistOf(record), `G4: a replay diverged at ${record.type}`);
    }
  }

  goLive(sandbox: Sandbox): void {
    this.#sandbox = sandbox;
    for (const [effect, { message }] of this.code.open) {
      const parts = listIn(this.#unseen, effect);
      if (!parts.at(-1)?.done && !this.code.said.includes(message)) sandbox.send(message);
      for (const _ of parts) this.#showLater(effect);
    }
    this.#report();
  }

  receive(effect: number, part: ResponsePart): void {
    listIn(this.#unseen, effect).push(part);
    this.#showLater(effect);
  }

  #showLater(effect: number): void {
    this.#sandbox.later(this.#sandbox.random.below(20), () => {
      this.#sandbox.send({ type: "seen", effect });
      this.code.see(effect, this.#unseen.get(effect).shift());
      this.#report();
    });
  }

  #report(): void {
    const { random, later, send, exhaustMemory } = this.#sandbox;
    const { said, step, outOfMemory } = this.code;
    for (const message of said.splice(0)) send(message);
    if (outOfMemory) exhaustMemory();
    if (!step || step === this.#runningStep) return;
    this.#runningStep = step;
    later(random.below(100), () => {
      const data = Buffer.from(String(random.below(1e9)));
      send({ type: "stepped", step, data });
      this.code.stepped(data);
      this.#report();
    });
  }
}
