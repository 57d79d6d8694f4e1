import type Docker from "dockerode";
import { messagesOf } from "./engine.ts";

interface ContainerEvent {
  Action: string;
  Actor: { Attributes: { exitCode?: string } };
}

/**
 * Follows a container's events until it is removed: asking afterwards is too late, since it removes itself.
 * Gives its exit code, or null if it never ran or the engine was lost first.
 */
export async function followToEnd(
  docker: Docker,
  container: string,
  { abortSignal, onOom }: { abortSignal: AbortSignal; onOom(): void },
): Promise<number | null> {
  let code: number | null = null;
  const filters = { container: [container], event: ["oom", "die", "destroy"] };
  try {
    // Past events too, so that none is missed while this connects.
    const events = await docker.getEvents({ since: 1, filters, abortSignal });
    for await (const { Action, Actor } of messagesOf<ContainerEvent>(events)) {
      if (Action === "oom") onOom();
      if (Action === "die") code = Number(Actor.Attributes.exitCode);
      if (Action === "destroy") break;
    }
  } catch {
    // The engine is lost, which the missing code tells.
  }
  return code;
}
