import { isUnavailable } from "../../libs/bus/retry.ts";
import { bytesOf, putBlob } from "../../libs/journal/blobs.ts";
import { sendRouted } from "../../libs/journal/routed.ts";
import type { Submissions } from "../../libs/journal/submissions.ts";
import { type Address, partsOf, tenantOf } from "../../libs/protocol/address.ts";
import { RUNNING_AT_EXPORT } from "../../libs/protocol/backup.ts";
import { errorOf, type Refusal, refusalOf } from "../../libs/protocol/errors.ts";
import { isBlob, NO_INPUT, type Payload } from "../../libs/protocol/payload.ts";
import type { CallSite, Posted } from "../../libs/protocol/records.ts";
import type { Route } from "../../libs/protocol/routing.ts";
import type { BlobStore } from "../../libs/protocol/store.ts";
import { taskIdOf } from "../../libs/protocol/task-key.ts";
import { childKeyOf } from "../../libs/session/calls.ts";
import type { Grant } from "./grants.ts";
import type { Router } from "./skills/router.ts";

/** Refusals that a second delivery of the same task might not meet. */
const PASSING = new Set<Refusal["code"]>(["session_busy", "inbox_full", "store_full"]);

/** Takes one session's message to another, by the same way as any task. */
export class Courier {
  readonly #submissions: Submissions;
  readonly #blobs: BlobStore;
  readonly #grant: Grant;
  readonly #router: Router;

  constructor(submissions: Submissions, blobs: BlobStore, grant: Grant, router: Router) {
    this.#submissions = submissions;
    this.#blobs = blobs;
    this.#grant = grant;
    this.#router = router;
  }

  /** Resolves once the recipient's journal has it, or the sender's has the refusal. Rejects if it must be tried again. */
  async deliver(from: Address, message: Posted<Payload>): Promise<void> {
    const { key, trace, purpose, site } = message;
    let to = "";
    const refusal = await refusalOrRetry(() =>
      this.#toRecipient(from, message, (route) => {
        to = route.address;
        return this.#send(from, route, message);
      }),
    );
    // A caller still needs its answer once it is mended, and a session that was moved mid-turn is only on hold.
    if (
      refusal?.code === "session_faulty" &&
      (purpose.kind === "answer" || refusal.message.includes(RUNNING_AT_EXPORT))
    )
      throw errorOf(refusal);
    if (purpose.kind === "answer") await this.#router.answered(tenantOf(to), childKeyOf(to, key, purpose.effect));
    // The outbox may deliver it again, and a task whose sender was told of a refusal must not run after all.
    if (site && refusal && PASSING.has(refusal.code))
      await this.deliver(from, { type: "posted", to, key, trace, purpose: { kind: "cancel" } });
    const isSend = purpose.kind === "task" && !purpose.caller;
    if (!site || !(refusal || isSend)) return;
    const receipt = Buffer.from(JSON.stringify({ taskId: taskIdOf(to, key), sessionId: partsOf(to).sessionId }));
    await refusalOrRetry(() => this.#answer(from, trace, site, refusal ? NO_INPUT : receipt, refusal));
    if (typeof message.to !== "string") await this.#router.answered(tenantOf(from), key);
  }

  async #toRecipient(
    from: Address,
    { to, key, purpose }: Posted<Payload>,
    send: (route: Route) => Promise<void>,
  ): Promise<void> {
    if (typeof to === "string") return send({ address: to });
    const tenant = tenantOf(from);
    if (purpose.kind === "probe") {
      // A call that has yet to arrive starts a probe of its own.
      const route = await this.#router.peek(tenant, key);
      return route && send(route);
    }
    const { skill, session, agents } = to;
    const caller = { address: from, agents, waits: "caller" in purpose && !!purpose.caller };
    return sendRouted(this.#router, { tenant, key, skill, session, caller }, send);
  }

  async #send(from: Address, { address, forWorker }: Route, message: Posted<Payload>): Promise<void> {
    const { key, trace, purpose, data = NO_INPUT } = message;
    // Each session owns its blobs and packs, so that deleting one breaks no other.
    const input = isBlob(data)
      ? await putBlob(this.#blobs, address, await bytesOf(this.#blobs, from, data), true)
      : data;
    const own =
      purpose.kind === "task"
        ? { ...purpose, forWorker, files: purpose.files && (await this.#grant(from, address, purpose.files)) }
        : purpose;
    await this.#submissions.submit({ address, key, trace, input, purpose: own, waitMs: 0 });
  }

  #answer(
    address: Address,
    trace: string,
    { key, effect }: CallSite,
    input: Uint8Array,
    error: Refusal | undefined,
  ): Promise<unknown> {
    return this.#submissions.submit({
      address,
      key,
      trace,
      input,
      purpose: { kind: "answer", effect, error },
      waitMs: 0,
    });
  }
}

/** Gives a refusal that is final, and throws one that is not. */
async function refusalOrRetry(attempt: () => Promise<unknown>): Promise<Refusal | undefined> {
  try {
    await attempt();
    return undefined;
  } catch (error) {
    if (isUnavailable(error)) throw error;
    return refusalOf(error);
  }
}
