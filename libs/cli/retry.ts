import { connect, type Target } from "./connect.ts";
import { print } from "./terminal.ts";

export async function retry(agent: string, session: string, target: Target): Promise<void> {
  print((await connect(target).agent(agent).session(session).retry()).status);
}
