import { hash } from "node:crypto";
import { type Address, peerOf } from "./address.ts";
import { randomText } from "./random.ts";

/**
 * Names a task within its session: 22 characters of hash, then the key's stamp in base 36.
 * The stamp is the time at which the key was made, where the key itself says so, and otherwise 0.
 */
export type TaskKey = string;

export const TASK_KEY = /^[A-Za-z0-9_-]{22}[0-9a-z]{1,10}$/;
const DIGEST_LENGTH = 22;
const UUID_V7 = /^([0-9a-f]{8})-([0-9a-f]{4})-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/i;

export const MAX_IDEMPOTENCY_KEY_LENGTH = 1024;

export const digestOf = (data: string | Uint8Array): string =>
  hash("sha256", data, "base64url").slice(0, DIGEST_LENGTH);

export function taskKeyFor(address: Address, idempotencyKey: string, stamp = stampIn(idempotencyKey)): TaskKey {
  return digestOf(`${address} ${idempotencyKey}`) + stamp.toString(36);
}

/** Random where another key has its hash. */
export const freshTaskKey = (): TaskKey => randomText(16, "base64url") + Date.now().toString(36);

function stampIn(idempotencyKey: string): number {
  const match = UUID_V7.exec(idempotencyKey);
  return match ? Number.parseInt(`${match[1]}${match[2]}`, 16) : 0;
}

/** A key stamped later than every task that a session has ended cannot repeat one of them: no look-up is needed. */
export const stampOf = (key: TaskKey): number => Number.parseInt(key.slice(DIGEST_LENGTH), 36);

/** The public id: with the caller's tenant, it locates the task. */
export const taskIdOf = (address: Address, key: TaskKey): string => `${peerOf(address)}.${key}`;

export function splitTaskId(tenant: string, taskId: string): { address: string; key: TaskKey } | undefined {
  const [agent, token, key, ...rest] = taskId.split(".");
  return key && TASK_KEY.test(key) && rest.length === 0 ? { address: `${tenant}.${agent}.${token}`, key } : undefined;
}
