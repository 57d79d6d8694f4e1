import { NAME, NAME_RULE } from "../protocol/address.ts";
import { assertWithin } from "../protocol/limits.ts";
import type { Callee } from "../protocol/records.ts";
import { MAX_SKILL_LENGTH } from "../protocol/routing.ts";
import { BUSY_POLICIES } from "../protocol/task-status.ts";
import type { Parcel } from "../protocol/workspace.ts";
import { CallError } from "../sdk/call-error.ts";
import type { CallOptions, CallTarget } from "../sdk/context.ts";
import { decodeValue } from "../state/value.ts";
import { ask } from "./ask.ts";
import { doJob } from "./jobs.ts";
import type { Strand } from "./strand.ts";
import { encodeWithin } from "./values.ts";

const DEFAULT_CONCURRENCY = 16;

function calleeOf(target: CallTarget): Callee {
  if (typeof target === "string" && NAME.test(target)) return { agent: target };
  if (typeof target !== "object" || !target) throw new TypeError(`an agent's name is ${NAME_RULE}`);
  const { skill } = target;
  if (typeof skill === "string" && skill !== "" && skill.length <= MAX_SKILL_LENGTH) return { skill };
  throw new TypeError(`a skill is 1 to ${MAX_SKILL_LENGTH} characters of text`);
}

/** `ctx.call` and `ctx.send`. */
export async function callAgent(
  turn: Strand,
  kind: "call" | "send",
  target: CallTarget,
  input: unknown,
  options: CallOptions = {},
): Promise<unknown> {
  const { limits } = turn.timeline;
  const { session, busy } = options;
  const callee = calleeOf(target);
  if (busy !== undefined && !BUSY_POLICIES.includes(busy))
    throw new TypeError(`busy is one of ${BUSY_POLICIES.join(", ")}`);
  if (session !== undefined) {
    if (typeof session !== "string" || !session.isWellFormed())
      throw new TypeError("a session's id is a string of Unicode text");
    assertWithin("the size of session_id", Buffer.byteLength(session), "sessionIdBytes", limits);
  }
  const encoded = encodeWithin(input, "input", limits);
  const files = options.files && (await doJob<Parcel>(turn, { kind: "parcel", paths: options.files }));
  const { data, error } = await ask(turn, { kind, ...callee, session, busy, files }, encoded);
  if (error) throw new CallError("agent" in callee ? callee.agent : callee.skill, error.code, error.message);
  return decodeValue(data as Uint8Array);
}

/** `ctx.map`. */
export async function mapLimited<Item, Result>(
  items: Iterable<Item>,
  work: (item: Item, index: number) => Result | Promise<Result>,
  { concurrency = DEFAULT_CONCURRENCY }: { concurrency?: number } = {},
): Promise<Result[]> {
  if (!(concurrency >= 1)) throw new TypeError("concurrency is a number from 1 up");
  const queue = [...items];
  const results: Result[] = [];
  let next = 0;
  const lane = async (): Promise<void> => {
    try {
      for (let index = next++; index < queue.length; index = next++)
        results[index] = await work(queue[index] as Item, index);
    } catch (error) {
      next = queue.length;
      throw error;
    }
  };
  await Promise.all(Array.from({ length: Math.min(concurrency, queue.length) }, lane));
  return results;
}
