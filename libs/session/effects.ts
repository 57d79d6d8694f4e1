import { type FetchMessage, type HttpRequest, routeOf } from "../protocol/guest.ts";
import { isJob, splitJob } from "../protocol/jobs.ts";
import { isModelCall } from "../protocol/models.ts";
import { OUTCOME_UNKNOWN, type ResponsePart } from "../protocol/records.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import type { Gate } from "./gate.ts";
import type { Emit } from "./messages.ts";
import type { TurnFold } from "./turn-fold.ts";

const failure = (code: string, message: string): ResponsePart => ({ done: true, error: { code, message } });
const DROPPED = failure("ECONNRESET", "the response was cut off by the loss of its node");
const ABORTED = failure("ABORT_ERR", "the agent aborted the request");

const hasOwnKey = ({ headers }: HttpRequest): boolean =>
  headers.some(([name, value]) => name.toLowerCase() === "idempotency-key" && value !== "");

/** One turn's requests on this node. They outlive the turn's sandbox, and none is sent twice unless that is safe. */
export class Effects {
  readonly #key: TaskKey;
  readonly #turn: TurnFold;
  readonly #gate: Gate;
  readonly #emit: Emit;
  readonly #isIdempotent: (method: string, url: string) => boolean;
  /** Waiting at the gate, or with the broker. */
  readonly #inFlight = new Set<number>();

  constructor(key: TaskKey, gate: Gate, isIdempotent: (method: string, url: string) => boolean, emit: Emit) {
    this.#key = key;
    this.#turn = gate.fold.turn as TurnFold;
    this.#gate = gate;
    this.#isIdempotent = isIdempotent;
    this.#emit = emit;
  }

  get inFlight(): number {
    return this.#inFlight.size;
  }

  /** Settles the requests that an earlier node left unfinished. Safe ones are sent when the replay asks again. */
  recover(): void {
    for (const [number, { route, done, safe, respondedAt }] of this.#turn.effects) {
      if (done) continue;
      if (!safe) this.#record(number, failure(OUTCOME_UNKNOWN, route));
      else if (respondedAt === undefined) continue;
      else if (this.#turn.lastEffectAt > respondedAt) this.#record(number, DROPPED);
      else this.#gate.append({ type: "restarted", key: this.#key, effect: number, from: respondedAt });
    }
  }

  fetch({ effect: number, scope, hash, request }: FetchMessage): void {
    const { method, url } = request;
    // A file's content is stored in the workspace, and the hash stands for it here.
    const body = isJob(url) ? splitJob(request.body)[0] : request.body;
    const route = routeOf(method, url);
    const harmless = method === "GET" || method === "HEAD" || hasOwnKey(request) || isJob(url) || isModelCall(url);
    const safe = harmless || this.#isIdempotent(method, url);

    if (this.#turn.waits.has(number)) return;
    const known = this.#turn.effects.get(number);
    if (known) {
      if (known.done || this.#inFlight.has(number)) return;
      if (!safe || known.hash !== hash || known.route !== route) {
        this.#deliver(number, DROPPED);
        return;
      }
    } else {
      const difference = this.#gate.fold.requests.difference(route, body);
      this.#gate.append({ type: "requested", effect: number, scope, method, url, hash, safe, ...difference });
      if (!safe && this.#turn.closedRoutes.has(route)) {
        this.#deliver(number, failure(OUTCOME_UNKNOWN, route));
        return;
      }
    }
    this.#inFlight.add(number);
    this.#gate.hold(() => {
      if (!this.#inFlight.has(number)) return;
      this.#emit({ type: "fetch", key: this.#key, effect: number, request, keyed: safe && !harmless });
    });
  }

  /** Gives whether the part was wanted. */
  respond(number: number, part: ResponsePart): boolean {
    if (!this.#inFlight.has(number)) return false;
    if (part.done) this.#inFlight.delete(number);
    this.#record(number, part);
    // Until this is durable, losing the node would make a known outcome unknown.
    if (part.done && !this.#turn.effects.get(number)?.safe) this.#gate.hurry();
    return true;
  }

  abort(number: number): void {
    if (this.#turn.effects.get(number)?.done !== false) return;
    if (this.#inFlight.delete(number)) this.#emit({ type: "abort-fetch", effect: number });
    this.#record(number, ABORTED);
  }

  /** Stops every request without a record: the turn has ended, or will be recovered elsewhere. */
  close(): void {
    for (const effect of this.#inFlight) this.#emit({ type: "abort-fetch", effect });
    this.#inFlight.clear();
  }

  #deliver(effect: number, part: ResponsePart): void {
    this.#record(effect, part);
    this.#emit({ type: "deliver", effect, part });
  }

  #record(effect: number, part: ResponsePart): void {
    this.#gate.append({ type: "responded", effect, ...part });
  }
}
