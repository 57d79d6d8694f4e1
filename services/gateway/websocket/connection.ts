import { isUnavailable } from "../../../libs/bus/retry.ts";
import { type Address, addressOf } from "../../../libs/protocol/address.ts";
import { DormouseError } from "../../../libs/protocol/errors.ts";
import type { Purpose } from "../../../libs/protocol/records.ts";
import type { Identity } from "../auth.ts";
import type { Gateway } from "../gateway.ts";
import type { OpenRequests } from "../open-requests.ts";
import { INTERNAL, problemOf } from "../problems.ts";
import { withField } from "../render.ts";
import { checkWait, maxBodyBytes } from "../requests.ts";
import { CANCEL_WAIT_MS, type TaskReply, Tasks, type Wait } from "../tasks.ts";
import { checkFrame, decodeFrame, type Frame, type FrameId, idOf } from "./frames.ts";
import { Order } from "./order.ts";
import type { Peer } from "./peer.ts";
import { Subscriptions } from "./subscriptions.ts";

type Render = TaskReply["render"];

const MAX_UNANSWERED = 1000;
/** Unanswered frames together may be this many times the largest one. */
const LARGEST_FRAMES = 4;
const GOING_AWAY = 1001;

/** Answers the frames of one WebSocket. */
export class Connection {
  readonly #gateway: Gateway;
  readonly #requests: OpenRequests;
  readonly #identity: Identity;
  readonly #peer: Peer;
  readonly #tasks: Tasks;
  readonly #subscriptions: Subscriptions;
  readonly #order = new Order();
  readonly #waits = new Set<AbortController>();
  readonly #unanswered = { frames: 0, bytes: 0 };
  #ending = false;

  constructor(gateway: Gateway, requests: OpenRequests, identity: Identity, peer: Peer) {
    this.#gateway = gateway;
    this.#requests = requests;
    this.#identity = identity;
    this.#peer = peer;
    this.#tasks = new Tasks(gateway);
    this.#subscriptions = new Subscriptions(gateway, peer);
    gateway.stopping.addEventListener("abort", this.#end);
    peer.closed.addEventListener("abort", this.#end);
  }

  async take(data: Buffer, isBinary: boolean): Promise<void> {
    if (this.#peer.closed.aborted) return;
    let id: FrameId | null = null;
    try {
      const value = decodeFrame(data, isBinary);
      id = idOf(value);
      const frame = checkFrame(value);
      // Giving something up needs no room.
      if (frame.type === "unfollow") {
        this.#subscriptions.unfollow(frame.subscription);
        return await this.#reply(frame.id, () => "{}");
      }
      this.#requests.open();
      try {
        if (frame.type !== "follow") await this.#answer(frame, data.length);
        else
          await this.#subscriptions.follow(frame.id, this.#addressOf(frame), frame.after, () =>
            this.#reply(frame.id, () => "{}"),
          );
      } finally {
        this.#requests.close();
      }
    } catch (err) {
      const known = err instanceof DormouseError;
      if (!known) this.#gateway.log.error({ err }, "a WebSocket request failed");
      await this.#peer.send(() => JSON.stringify({ type: "problem", id, problem: problemOf(known ? err : INTERNAL) }));
    }
    this.#closeIfDone();
  }

  async #answer(frame: Frame<"send" | "signal" | "get" | "cancel">, bytes: number): Promise<void> {
    const unanswered = this.#unanswered;
    const maxBytes = LARGEST_FRAMES * maxBodyBytes(this.#gateway);
    if (unanswered.frames >= MAX_UNANSWERED || unanswered.bytes + bytes > maxBytes) {
      const limit = `${MAX_UNANSWERED} unanswered frames, of ${maxBytes} bytes together`;
      throw new DormouseError("unavailable", `a connection may have ${limit}`);
    }
    const controller = new AbortController();
    this.#waits.add(controller);
    unanswered.frames++;
    unanswered.bytes += bytes;
    let timer: NodeJS.Timeout | undefined;
    const waitOf = (milliseconds: number): Wait => ({
      milliseconds: checkWait(milliseconds),
      signal(left) {
        timer = setTimeout(() => controller.abort(), left);
        return controller.signal;
      },
    });
    try {
      await this.#reply(frame.id, await this.#bodyFor(frame, waitOf));
    } finally {
      clearTimeout(timer);
      this.#waits.delete(controller);
      unanswered.frames--;
      unanswered.bytes -= bytes;
    }
  }

  async #bodyFor(frame: Frame<"send" | "signal" | "get" | "cancel">, waitOf: (ms: number) => Wait): Promise<Render> {
    const { tenant, sender } = this.#identity;
    if (frame.type === "signal") {
      const signal = { name: frame.name, sender };
      await this.#send(frame, frame.data, { kind: "signal", ...signal });
      return () => JSON.stringify(signal);
    }
    const wait = waitOf(frame.wait ?? (frame.type === "cancel" ? CANCEL_WAIT_MS : 0));
    if (frame.type !== "send")
      return (await this.#tasks[frame.type](this.#tasks.locate(tenant, frame.task_id), wait)).render;
    // The wait comes apart from the sending, or it would hold up the session's next frame.
    const receipt = await ("skill" in frame
      ? this.#sendBySkill(frame)
      : this.#send(frame, frame.input, frame.busy && { kind: "task", busy: frame.busy }));
    if (wait.milliseconds === 0) return receipt.render;
    const task = await this.#tasks
      .get(receipt, wait)
      .catch((error) => (isUnavailable(error) ? receipt : Promise.reject(error)));
    return task.render;
  }

  #send(
    frame: Extract<Frame<"send" | "signal">, { agent: string }>,
    input: unknown,
    purpose: Purpose | undefined,
  ): Promise<TaskReply> {
    const address = this.#addressOf(frame);
    const sending = { address, input, purpose, idempotencyKey: frame.idempotency_key, traceparent: frame.traceparent };
    return this.#order.inTurn(address, () => this.#tasks.send(sending));
  }

  #sendBySkill(frame: Extract<Frame, { skill: string }>): Promise<TaskReply> {
    const { skill, session_id: session, input, busy, idempotency_key: idempotencyKey, traceparent } = frame;
    const sending = { tenant: this.#identity.tenant, skill, session, input, busy, idempotencyKey, traceparent };
    const send = (): Promise<TaskReply> => this.#tasks.sendBySkill(sending);
    return session === undefined ? send() : this.#order.inTurn(JSON.stringify([skill, session]), send);
  }

  #addressOf({ agent, session_id }: { agent: string; session_id: string }): Address {
    return addressOf({ tenant: this.#identity.tenant, agent, sessionId: session_id }, this.#gateway.config.limits);
  }

  /** The body is made only when the peer has room for it: a thousand small frames can ask for gigabytes. */
  #reply(id: FrameId, render: Render): Promise<void> {
    return this.#peer.send(async () => withField({ type: "reply", id }, "body", await render()));
  }

  readonly #end = (): void => {
    this.#ending = true;
    this.#gateway.stopping.removeEventListener("abort", this.#end);
    this.#subscriptions.end();
    for (const wait of this.#waits) wait.abort();
    this.#closeIfDone();
  };

  #closeIfDone(): void {
    if (this.#ending && this.#unanswered.frames === 0 && !this.#peer.closed.aborted)
      this.#peer.close(GOING_AWAY, "this gateway is stopping");
  }
}
