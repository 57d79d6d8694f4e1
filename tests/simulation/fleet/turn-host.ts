import type { Accepted } from "../../../libs/protocol/records.ts";
import type { Command, SandboxDeath } from "../../../libs/session/messages.ts";
import { isIdempotent } from "../agent/code.ts";
import { Guest } from "../agent/guest.ts";

const CHANNEL_MS = 1;

/** Finds a session's turns their sandboxes, some of which die, and answers their requests. */
export class TurnHost {
  readonly #session;
  readonly #node;
  #task: Accepted;
  #alone = false;
  #guest: Guest | undefined;
  /** Stands for the sandbox: what belongs to an earlier one is dropped. */
  #sandbox: object | undefined;
  readonly #requests = new Map<number, object>();

  constructor(session) {
    this.#session = session;
    this.#node = session.node;
  }

  perform(command: Command): void {
    const { random } = this.#node.world;
    switch (command.type) {
      case "find-sandbox":
        this.#task = command.task;
        this.#alone = command.alone;
        this.#sandbox = {};
        this.#later(random.below(40), () =>
          this.#session.handle({
            type: "sandbox-ready",
            version: "v1",
            rules: { isIdempotent, calls: [], taskTokens: Infinity, sessionTokens: Infinity },
          }),
        );
        break;
      case "run":
        this.#run(command);
        break;
      case "deliver":
        this.#later(CHANNEL_MS, () => this.#guest.receive(command.effect, command.part));
        break;
      case "leave-sandbox":
        this.#sandbox = undefined;
        break;
      case "fetch":
        this.#answer(command.effect, command.request.url);
        break;
      case "abort-fetch":
        this.#requests.delete(command.effect);
        break;
    }
  }

  #run({ state, history }): void {
    const { world, fleet } = this.#node;
    this.#guest = new Guest(this.#task.input, state, history);
    this.#guest.goLive({
      random: world.random,
      later: (delay, action) => this.#later(delay, action),
      send: (message) => this.#later(CHANNEL_MS, () => this.#session.handle({ type: "guest", message })),
      exhaustMemory: () => this.#later(CHANNEL_MS, () => this.#die("memory")),
    });
    if (!world.random.percent(fleet.sandboxDeaths)) return;
    this.#later(world.random.below(world.random.pick([20, 500])), () => {
      // A neighbour's appetite can only kill a shared sandbox.
      const cause = this.#alone ? "crash" : world.random.pick(["crash", "memory", "blocked"]);
      fleet.checker.sandboxKilled(this.#session.fence.address, this.#task.key);
      this.#die(cause);
    });
  }

  #die(cause: SandboxDeath["cause"]): void {
    const error = { code: "agent_error", name: "SandboxError", message: cause };
    this.#session.handle({ type: "sandbox-died", death: { cause, error } });
  }

  /** Each response has its own mark, so that one pieced together from two would show. */
  #answer(effect: number, url: string): void {
    const { random } = this.#node.world;
    const mark = random.below(1e9);
    const count = url.includes("stream") ? 2 + random.below(3) : 1;
    const request = {};
    const send = (index: number): void =>
      this.#node.after(random.below(300), () => {
        if (this.#requests.get(effect) !== request) return;
        const done = index + 1 === count || undefined;
        this.#session.handle({ type: "response", effect, part: { data: Buffer.from(`${mark} ${index}`), done } });
        if (!done) send(index + 1);
      });
    this.#requests.set(effect, request);
    send(0);
  }

  #later(delay: number, action: () => void): void {
    const sandbox = this.#sandbox;
    this.#node.after(delay, () => sandbox === this.#sandbox && action());
  }
}
