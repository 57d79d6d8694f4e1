import type { Point } from "../client/session.ts";
import { connect, type Target } from "./connect.ts";
import { print } from "./terminal.ts";

type Flags = Target & { task?: string; beforeTask?: string; checkpoint?: string };

const pointOf = ({ task, beforeTask, checkpoint }: Flags): Point => ({ task, beforeTask, checkpoint });

export async function fork(agent: string, session: string, as: string | undefined, flags: Flags): Promise<void> {
  print(
    await connect(flags)
      .agent(agent)
      .session(session)
      .fork({ ...pointOf(flags), sessionId: as }),
  );
}

export async function rewind(agent: string, session: string, flags: Flags): Promise<void> {
  await connect(flags).agent(agent).session(session).rewind(pointOf(flags));
}
