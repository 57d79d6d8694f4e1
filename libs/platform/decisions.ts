import { encodePublic } from "../journal/public-message.ts";
import { publicSubjects } from "../protocol/subjects.ts";
import type { ServiceContext } from "./service.ts";

/** No name starts with it, and no session's id encodes to it. */
const NONE = "_";
/** For each process. A storm of decisions must not crowd sessions' own events out of the stream. */
const MAX_PER_SECOND = 1000;

export interface Decision {
  /** As in `session.archived`: what it is about, and what was decided. */
  type: string;
  reason: string;
  /** Left out for a decision about the fleet, which no tenant may read. */
  tenant?: string;
  agent?: string;
  session_id?: string;
  [detail: string]: unknown;
}

const allowance = { second: 0, left: 0, dropped: 0 };

/** Publishes a decision that is in no journal to the LIFECYCLE stream. Nothing waits for it, and it may be lost. */
export function decided({ bus, log }: Pick<ServiceContext, "bus" | "log">, decision: Decision): void {
  log.debug(decision, "decided");
  const now = Date.now();
  const second = Math.floor(now / 1000);
  if (second !== allowance.second) {
    if (allowance.dropped > 0) log.warn({ count: allowance.dropped }, "too many decisions to publish them all");
    Object.assign(allowance, { second, left: MAX_PER_SECOND, dropped: 0 });
  }
  if (allowance.left-- <= 0) {
    allowance.dropped++;
    return;
  }
  const { type, tenant, agent, session_id, ...data } = decision;
  const session = session_id ? Buffer.from(session_id).toString("base64url") : NONE;
  const subject = publicSubjects.lifecycle(`${tenant ?? NONE}.${agent ?? NONE}.${session}`);
  bus.publish(subject, encodePublic({ type, at: new Date(now).toISOString(), agent, session_id, data }, false));
}
