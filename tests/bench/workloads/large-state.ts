import { Conversation } from "../conversation.ts";
import { forEach, runLoad } from "../load.ts";
import { latencyFigure, type Workload } from "./workload.ts";

const KB = 1000;
const MB = 1000 * KB;

export const wake: Workload = async (system, scale) => {
  const withHistory = async (count: number, bytes: number) => {
    const conversations = Conversation.many(system, scale.of(count));
    await forEach(conversations, 2, (conversation) => conversation.append(bytes));
    return conversations;
  };
  const wakeEach = async (conversations: Conversation[]) =>
    (await forEach(conversations, 1, (conversation) => conversation.append())).latenciesMs;

  const [warmUp, small, large] = [
    await withHistory(400, 10 * KB),
    await withHistory(100, 100 * KB),
    await withHistory(100, MB),
  ];
  await forEach([...warmUp, ...small, ...large], 8, async ({ id }) => system.hibernate?.(id));
  await system.dropCaches?.();
  await wakeEach(warmUp);
  return [
    latencyFigure("W4 wake with 100 KB", { restate: 2 }, await wakeEach(small)),
    latencyFigure("W4 wake with 1 MB", { restate: 4 }, await wakeEach(large)),
  ];
};

export const appendToLongHistory: Workload = async (system, scale) => {
  const appendMany = async (count: number) => {
    const conversation = new Conversation(system);
    await conversation.append(MB);
    return (await runLoad({ count: scale.of(count) }, () => conversation.append())).latenciesMs;
  };
  // The first session only warms up.
  await appendMany(100);
  return [latencyFigure("W5 append to 1 MB", { restate: 15 }, await appendMany(200))];
};
