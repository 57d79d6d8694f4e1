import { connect, type Target } from "./connect.ts";
import { readInput } from "./send-input.ts";

export async function signal(
  { agent, session, name, data }: { agent: string; session: string; name: string; data: string | undefined },
  flags: Target & { jsonInput?: boolean; key?: string },
): Promise<void> {
  const value = data === undefined ? undefined : await readInput(data, flags);
  await connect(flags).agent(agent).session(session).signal(name, value, { idempotencyKey: flags.key });
}
