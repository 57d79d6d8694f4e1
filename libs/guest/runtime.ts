import { collectGarbage } from "../platform/garbage.ts";
import type { Address } from "../protocol/address.ts";
import { BusyMap } from "../protocol/busy-map.ts";
import type { ControlMessage, FromGuest, RunTurn, ToGuest } from "../protocol/guest.ts";
import { DEFAULT_LIMITS, type Limits } from "../protocol/limits.ts";
import { Bundle } from "./bundle.ts";
import { within } from "./current.ts";
import { taskErrorOf } from "./errors.ts";
import { Exchanges } from "./exchanges.ts";
import { Memory } from "./memory.ts";
import { NodeLink } from "./node-link.ts";
import { Resources } from "./resources.ts";
import { Strand } from "./strand.ts";
import { Timeline } from "./timeline.ts";
import { type Shared, Turn } from "./turn.ts";
import { startWatchdog } from "./watchdog.ts";

/** Serves one agent version's turns, for any number of sessions, as its node directs. */
export class Runtime {
  readonly #send: (message: FromGuest) => void;
  readonly #turns = new BusyMap<number, Turn>();
  readonly #memories = new Map<Address, Memory>();
  readonly #link: NodeLink;
  #shared: Shared;

  constructor(send: (message: FromGuest) => void) {
    this.#send = send;
    this.#link = new NodeLink((message) => send([0, message]));
    this.#shared = this.#load("", DEFAULT_LIMITS);
  }

  handle(message: ToGuest): void {
    switch (message.type) {
      case "load":
        this.#shared = this.#load(message.code, message.limits);
        if (message.watch) startWatchdog();
        break;
      case "inspect":
        this.#send([0, this.#inspect()]);
        break;
      case "run":
        this.#run(message);
        break;
      case "part":
        this.#turns.get(message.turn)?.receive(message.effect, message.part);
        break;
      case "fail":
        this.#turns.get(message.turn)?.interrupt(message.error);
        break;
      case "stop":
        this.#turns.get(message.turn)?.stop();
        this.#turns.delete(message.turn);
        break;
      case "forget":
        this.#memories.delete(message.address);
        break;
      case "socket":
      case "secrets":
      case "masked":
        this.#link.handle(message);
        break;
      case "collect":
        void collectGarbage();
        break;
      case "ping":
        this.#send([0, { type: "pong" }]);
        break;
    }
  }

  #load(code: string, limits: Limits): Shared {
    const bundle = new Bundle(code);
    return { bundle, limits, link: this.#link, resources: new Resources(bundle, this.#link) };
  }

  #run(run: RunTurn): void {
    if (run.state) this.#memories.set(run.address, new Memory(run.state, run.stateVersion));
    const memory = this.#memories.get(run.address) as Memory;
    const turn = new Turn(run, this.#shared, memory, (message) => {
      if (message.type === "telemetry") return this.#link.send({ ...message, turn: run.turn });
      if (message.type === "end") this.#turns.delete(run.turn);
      this.#send([run.turn, message]);
    });
    this.#turns.set(run.turn, turn);
  }

  /** Evaluates the bundle in a turn that is over before anything can come of it. */
  #inspect(): ControlMessage {
    const timeline = new Timeline({ history: [], limits: this.#shared.limits, send() {}, fail() {} });
    try {
      const strand = new Strand(timeline, new Exchanges(timeline), "");
      return { type: "inspected", definition: within(strand, () => this.#shared.bundle.describe()) };
    } catch (thrown) {
      return { type: "inspected", error: taskErrorOf(thrown) };
    } finally {
      timeline.close();
    }
  }
}
