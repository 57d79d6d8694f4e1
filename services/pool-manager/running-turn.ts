import { retry } from "../../libs/bus/retry.ts";
import { turnTimeError } from "../../libs/host/turn-rules.ts";
import { bytesOf } from "../../libs/journal/blobs.ts";
import type { HeldSession, TurnCommand } from "../../libs/journal/held-session.ts";
import { partsOf } from "../../libs/protocol/address.ts";
import type { TaskError } from "../../libs/protocol/api.ts";
import { DormouseError } from "../../libs/protocol/errors.ts";
import type { HttpRequest, TurnMessage } from "../../libs/protocol/guest.ts";
import { isJob } from "../../libs/protocol/jobs.ts";
import { isModelCall } from "../../libs/protocol/models.ts";
import { isBlob } from "../../libs/protocol/payload.ts";
import type { Accepted, ResponsePart } from "../../libs/protocol/records.ts";
import { digestOf, taskIdOf } from "../../libs/protocol/task-key.ts";
import type { AgentSandbox, Occupant } from "./agent-sandbox.ts";
import { type Death, PULSE_MS } from "./guest-link.ts";
import { MaskedTurn } from "./masked-turn.ts";
import type { ModelCalls } from "./model-calls.ts";
import { TurnClock } from "./turn-clock.ts";
import type { TurnSlots } from "./turn-slots.ts";
import type { Version } from "./version.ts";
import type { Versions } from "./versions.ts";
import type { WorkspaceSlot } from "./workspace/slot.ts";

/** How long a sandbox has to end a turn that is interrupted, and so keep its changes. */
const GRACE_MS = 3000;
/** The sandbox is not trusted to say that its replay is over. */
const MAX_REPLAY_MS = 10 * 60_000;

type CommandOf<Type> = Extract<TurnCommand, { type: Type }>;

const unpreparedError = ({ code, message }: DormouseError): TaskError =>
  code === "invalid_config" || code === "limit_exceeded"
    ? { code: "sandbox_crashed", name: "SandboxError", message: `the turn cannot get its sandbox: ${message}` }
    : {
        code: "missing_data",
        name: "StorageError",
        message: `the task's input or its agent's code cannot be read: ${message}`,
      };

export interface TurnTools {
  versions: Versions;
  slots: TurnSlots;
  models: ModelCalls;
}

/** Carries out the core's commands for one turn: finds it sandboxes and makes its requests. */
export class RunningTurn implements Occupant {
  readonly #session: HeldSession;
  readonly #agentPath: string;
  readonly #workspace: WorkspaceSlot;
  readonly #versions: Versions;
  readonly #models: ModelCalls;
  readonly #clock: TurnClock;
  readonly #task: Accepted;
  readonly #freeSlot: () => void;
  #wanted: CommandOf<"find-sandbox">;
  #version: Version | undefined;
  #input: Uint8Array | undefined;
  #sandbox: AgentSandbox | undefined;
  #number = 0;
  #leaving: AbortController | undefined;
  #left = false;
  #linger: NodeJS.Timeout | undefined;
  #interruption: { error: TaskError; pulsesLeft: number } | undefined;
  #requests: Map<number, () => void> | undefined;
  #masked: MaskedTurn | undefined;
  /** A replay uses up neither the turn's time nor its grace: it would have needed none had it stayed awake. */
  #replayPulsesLeft = 0;
  /** An earlier run of the turn has been this far. */
  #repeating = false;

  constructor(
    session: HeldSession,
    workspace: WorkspaceSlot,
    { versions, slots, models }: TurnTools,
    agentPath: string,
    command: CommandOf<"find-sandbox">,
  ) {
    this.#agentPath = agentPath;
    this.#session = session;
    this.#workspace = workspace;
    this.#versions = versions;
    this.#models = models;
    this.#clock = new TurnClock(command.ranMs);
    this.#task = command.task;
    this.#wanted = command;
    this.#freeSlot = slots.take(agentPath, () => this.findSandbox(this.#wanted));
  }

  findSandbox(command: CommandOf<"find-sandbox">): void {
    this.#wanted = command;
    retry(
      () => this.#prepare(),
      () => !this.#left,
    ).catch((error) => {
      if (this.#left) return;
      if (error instanceof DormouseError) this.#session.handle({ type: "turn-failed", error: unpreparedError(error) });
      else this.#session.fail(error);
    });
  }

  /** Gives the sandbox that it runs in. */
  run({ state, stateVersion, history }: CommandOf<"run">): AgentSandbox {
    const { address } = this.#session;
    const sandbox = this.#sandbox as AgentSandbox;
    const names = { address, sessionId: partsOf(address).sessionId, taskId: taskIdOf(address, this.#task.key) };
    this.#repeating = this.#wanted.version !== undefined;
    this.#number = sandbox.run(this, { ...names, input: this.#input as Uint8Array, state, stateVersion, history });
    this.#replayPulsesLeft = history.length > 0 ? MAX_REPLAY_MS / PULSE_MS : 0;
    if (history.length === 0) this.#clock.start();
    this.#workspace.beginTurn(this.#version as Version);
    return sandbox;
  }

  /** Its slot goes to another turn for good: one that it is waiting for may need it. */
  pause(lingerMs: number): void {
    this.#clock.stop();
    this.#freeSlot();
    clearTimeout(this.#linger);
    this.#linger = setTimeout(() => this.#session.handle({ type: "lingered", now: Date.now() }), lingerMs);
  }

  resume(): void {
    clearTimeout(this.#linger);
    this.#clock.start();
  }

  interrupt(error: TaskError): void {
    this.#interruption = { error, pulsesLeft: GRACE_MS / PULSE_MS };
    this.#sandbox?.send({ type: "fail", turn: this.#number, error });
  }

  deliver(effect: number, part: ResponsePart): void {
    this.#sandbox?.send({ type: "part", turn: this.#number, effect, part });
  }

  fetch({ effect, request: journaled, keyed }: CommandOf<"fetch">): void {
    const request = this.#masked?.takeOriginal(effect) ?? journaled;
    const headers: [string, string][] = keyed
      ? [...request.headers, ["idempotency-key", digestOf(`${this.#session.address} ${this.#task.key} ${effect}`)]]
      : request.headers;
    const respond = (part: ResponsePart): void => {
      if (part.done) this.#requests?.delete(effect);
      this.#session.handle({ type: "response", effect, part });
    };
    this.#requests ??= new Map();
    this.#requests.set(effect, this.#send(effect, { ...request, headers }, respond));
  }

  abortFetch(effect: number): void {
    this.#requests?.get(effect)?.();
    this.#requests?.delete(effect);
  }

  leave(abandoned: boolean): void {
    const { address, core } = this.#session;
    this.#left = true;
    this.#leaving?.abort();
    clearTimeout(this.#linger);
    if (abandoned) this.#sandbox?.abandon(this.#number, address);
    else this.#sandbox?.finish(this.#number, address, core.fold.stateBytes);
    if (this.#sandbox) this.#version?.release(this.#sandbox, this.#workspace.owner);
    this.#workspace.opened?.endTurn();
    if (this.#version) {
      this.#version.users--;
      this.#version.lastUsedAt = performance.now();
    }
    this.#freeSlot();
  }

  onMessage(said: TurnMessage): void {
    if (said.type === "replayed") {
      this.#endReplay();
      return;
    }
    this.#repeating = false;
    const message = this.#masked?.message(said) ?? said;
    if (message.type === "turn-failed") {
      this.#session.handle(message);
      return;
    }
    if (message.type === "end" && message.error) message.error = (this.#version as Version).stacks.map(message.error);
    if (message.type === "waiting") message.ranMs = this.#clock.ranMs;
    this.#session.handle({ type: "guest", message });
  }

  onTelemetry(request: HttpRequest): void {
    if (!this.#repeating) this.#version?.telemetry.send(request);
  }

  onDeath(death: Death): void {
    this.#sandbox = undefined;
    this.#clock.stop();
    this.#session.handle({ type: "sandbox-died", death: (this.#version as Version).explain(death) });
  }

  onPulse(): void {
    if (this.#replayPulsesLeft > 0) {
      if (--this.#replayPulsesLeft === 0) this.#endReplay();
      return;
    }
    const { turnTimeMs } = (this.#version as Version).agent.manifest;
    if (this.#interruption) {
      if (--this.#interruption.pulsesLeft > 0) return;
      // Code that does not yield can only be stopped with its sandbox. Its neighbours are replayed.
      this.#sandbox?.link.destroy();
      this.#session.handle({ type: "turn-failed", error: this.#interruption.error });
    } else if (this.#clock.ranMs >= turnTimeMs) {
      this.#session.handle({ type: "interrupt", error: turnTimeError(turnTimeMs) });
    }
  }

  /** Gives a function that aborts the request. */
  #send(effect: number, request: HttpRequest, respond: (part: ResponsePart) => void): () => void {
    const version = this.#version as Version;
    if (isJob(request.url)) {
      const onPart = this.#masked?.jobResponse(respond) ?? respond;
      return this.#workspace.send(version, request, { effect, id: `${this.#task.key}-${effect}`, onPart });
    }
    const onPart = this.#masked?.responseTo(request, respond) ?? respond;
    return isModelCall(request.url)
      ? this.#models.send(this.#session, request, onPart)
      : version.broker.send(request, onPart);
  }

  #endReplay(): void {
    this.#replayPulsesLeft = 0;
    this.#clock.start();
  }

  async #prepare(): Promise<void> {
    const { address, store } = this.#session;
    const { input } = this.#task;
    this.#input ??= isBlob(input) ? await bytesOf(store, address, input) : input;
    if (!this.#version) {
      const version = await this.#versions.get(this.#agentPath, this.#wanted.version);
      if (this.#left) return;
      version.users++;
      this.#version = version;
    }
    const { agent, rules, secrets } = this.#version;
    if (secrets) {
      this.#masked ??= new MaskedTurn(secrets);
      await secrets.refresh();
    }
    const { owner } = this.#workspace;
    const sandbox = await this.#version.sandboxFor(owner, this.#wanted.alone, () => this.#whenLeaving());
    if (this.#left) {
      this.#version.release(sandbox, owner);
      return;
    }
    if (sandbox.isDead) throw new DormouseError("unavailable", "the sandbox died before the turn began");
    this.#sandbox = sandbox;
    this.#session.handle({ type: "sandbox-ready", version: agent.version, rules });
  }

  #whenLeaving(): AbortSignal {
    this.#leaving ??= new AbortController();
    if (this.#left) this.#leaving.abort();
    return this.#leaving.signal;
  }
}
