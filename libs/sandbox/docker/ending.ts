import type Docker from "dockerode";
import { messagesOf } from "./engine.ts";

interface ContainerEvent {
  Action: string;
  Actor: { Attributes: { exitCode?: string } };
}

export interface Ending {
  /** Null if it never ran, or if the engine was lost first. */
  code: number | null;
  sawOom: boolean;
}

/** Follows a container's events until it is removed. Asking afterwards is too late, since it removes itself. */
export async function followToEnd(docker: Docker, container: string, abortSignal: AbortSignal): Promise<Ending> {
  const ending: Ending = { code: null, sawOom: false };
  const filters = { container: [container], event: ["oom", "die", "destroy"] };
  try {
    // Past events too, so that none is missed while this connects.
    const events = await docker.getEvents({ since: 1, filters, abortSignal });
    for await (const { Action, Actor } of messagesOf<ContainerEvent>(events)) {
      if (Action === "oom") ending.sawOom = true;
      if (Action === "die") ending.code = Number(Actor.Attributes.exitCode);
      if (Action === "destroy") break;
    }
  } catch {
    // The engine is lost, which the missing code tells.
  }
  return ending;
}
