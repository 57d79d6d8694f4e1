import { NAME, NAME_RULE } from "../protocol/address.ts";
import { assertWithin } from "../protocol/limits.ts";
import { BUSY_POLICIES } from "../protocol/task-status.ts";
import type { Parcel } from "../protocol/workspace.ts";
import { CallError } from "../sdk/call-error.ts";
import type { CallOptions } from "../sdk/context.ts";
import { decodeValue } from "../state/value.ts";
import { ask } from "./ask.ts";
import { doJob } from "./jobs.ts";
import type { Strand } from "./strand.ts";
import { encodeWithin } from "./values.ts";

const DEFAULT_CONCURRENCY = 16;

/** `ctx.call` and `ctx.send`. */
export async function callAgent(
  turn: Strand,
  kind: "call" | "send",
  agent: string,
  input: unknown,
  options: CallOptions = {},
): Promise<unknown> {
  const { limits } = turn.timeline;
  const { session, busy } = options;
  if (typeof agent !== "string" || !NAME.test(agent)) throw new TypeError(`an agent's name is ${NAME_RULE}`);
  if (busy !== undefined && !BUSY_POLICIES.includes(busy))
    throw new TypeError(`busy is one of ${BUSY_POLICIES.join(", ")}`);
  if (session !== undefined) {
    if (typeof session !== "string" || !session.isWellFormed())
      throw new TypeError("a session's id is a string of Unicode text");
    assertWithin("the size of session_id", Buffer.byteLength(session), "sessionIdBytes", limits);
  }
  const encoded = encodeWithin(input, "input", limits);
  const files = options.files && (await doJob<Parcel>(turn, { kind: "parcel", paths: options.files }));
  const { data, error } = await ask(turn, { kind, agent, session, busy, files }, encoded);
  if (error) throw new CallError(agent, error.code, error.message);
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
