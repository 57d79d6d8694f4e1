import type { Logger } from "pino";
import { decodeAll } from "../protocol/codec.ts";
import { DormouseError, errorOf, type Refusal, refusalOf } from "../protocol/errors.ts";
import { subjects } from "../protocol/subjects.ts";
import type { Bus } from "./bus.ts";
import { Pending } from "./pending.ts";

const DEFAULT_TIMEOUT_MS = 1500;
const MAX_CALLS_SERVED = 20_000;
const NO_RESPONDERS = 503;

type Request = [id: number, method: string, argument: unknown];
type Response = [id: number, result: unknown, refusal?: Refusal];

interface Call {
  subject: string;
  callee: string;
  resolve(result: unknown): void;
  reject(error: Error): void;
}

const unavailable = (message: string): DormouseError => new DormouseError("unavailable", message);

/** Calls to other services, batched by the bus. One that gets no answer fails as `unavailable`. */
export class Calls {
  readonly #bus: Bus;
  readonly #replies: string;
  readonly #pending = new Pending<Call>((call) =>
    call.reject(unavailable(`the ${call.callee} did not answer in time`)),
  );

  constructor(bus: Bus) {
    this.#bus = bus;
    // The reply subject ends in the callee's, which is how the server's "nobody is listening" finds its calls.
    this.#replies = `${subjects.replies(bus.id)}.`;
    bus.subscribe(`${this.#replies}>`, (message) => {
      if (message.data.length === 0 && message.headers?.code === NO_RESPONDERS) {
        const subject = message.subject.slice(this.#replies.length);
        for (const call of this.#pending.takeAll((call) => call.subject === subject)) {
          call.reject(unavailable(`no ${call.callee} is running`));
        }
        return;
      }
      for (const [id, result, refusal] of decodeAll<Response>(message.data)) {
        const call = this.#pending.take(id);
        if (refusal) call?.reject(errorOf(refusal));
        else call?.resolve(result);
      }
    });
    bus.onConnectionChange(() => {
      for (const call of this.#pending.takeAll()) call.reject(unavailable("NATS is unreachable"));
    });
  }

  /** `callee` names the service in errors. */
  to<Api extends object>(subject: string, callee: string, timeoutMs = DEFAULT_TIMEOUT_MS): Api {
    const reply = this.#replies + subject;
    const method = (name: string) => (argument: unknown) =>
      new Promise((resolve, reject) => {
        if (!this.#bus.connected) throw unavailable("NATS is unreachable");
        const id = this.#pending.add({ subject, callee, resolve, reject }, timeoutMs);
        this.#bus.send(subject, [id, name, argument] satisfies Request, reply);
      });
    // Without `then`, so that it can be the result of a promise.
    const methods: Record<string, unknown> = { __proto__: null };
    const get = (_: unknown, name: string): unknown => {
      if (name !== "then") methods[name] ??= method(name);
      return methods[name];
    };
    return new Proxy({}, { get }) as Api;
  }
}

export interface Server {
  /** Takes no more calls, and resolves when those in progress are answered. */
  drain(): Promise<void>;
}

/** Answers calls on a subject. All servers of one subject share its calls. */
export function serve<Api extends object>(bus: Bus, subject: string, api: Api, log: Logger): Server {
  let inProgress = 0;
  let onIdle: (() => void) | undefined;
  const answer = async ([id, method, argument]: Request, reply: string): Promise<void> => {
    let response: Response;
    inProgress++;
    try {
      if (inProgress > MAX_CALLS_SERVED) throw unavailable("the service is overloaded");
      response = [id, await (api[method as keyof Api] as (argument: unknown) => unknown)(argument)];
    } catch (err) {
      if (!(err instanceof DormouseError)) log.error({ err, method }, "a call failed");
      response = [id, null, refusalOf(err)];
    }
    bus.send(reply, response);
    if (--inProgress === 0) onIdle?.();
  };
  const stop = bus.listen<Request>(subject, (request, reply) => void answer(request, reply as string), "servers");
  return {
    drain(): Promise<void> {
      stop();
      return new Promise((resolve) => {
        onIdle = resolve;
        if (inProgress === 0) resolve();
      });
    },
  };
}
