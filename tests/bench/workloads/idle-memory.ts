import { setTimeout as sleep } from "node:timers/promises";
import { Conversation } from "../conversation.ts";
import { forEach } from "../load.ts";
import { megabytes, totalOf } from "../usage.ts";
import type { Figure, Workload } from "./workload.ts";

const SESSIONS = 10_000;
const STATE_BYTES = 10_000;
const LANES = 32;
/** Time for garbage collection and for flushes. */
const REST_MS = 20_000;

export const idleMemory: Workload = async (system, scale) => {
  const conversations = Conversation.many(system, scale.of(SESSIONS));
  const afterRest = async (condition: string): Promise<Figure> => {
    await sleep(scale.of(REST_MS));
    const [rss, pss] = [megabytes(system.processes(), "Rss"), megabytes(system.processes(), "Pss")];
    return {
      name: `W6 RSS, ${conversations.length.toLocaleString("en-US")} ${condition} sessions`,
      value: totalOf(rss),
      unit: "MB",
      targets: { restate: 2 },
      breakdowns: { "RSS MB": rss, "PSS MB": { all: totalOf(pss), ...pss } },
    };
  };

  await forEach(conversations, LANES, (conversation) => conversation.append(STATE_BYTES));
  const idle = await afterRest("idle");
  await forEach(conversations, LANES, async ({ id }) => system.hibernate?.(id));
  const hibernated = await afterRest("hibernated");
  // Memory saved by forgetting would not count.
  await forEach(conversations, LANES, (conversation) => conversation.append());
  return [idle, hibernated];
};
