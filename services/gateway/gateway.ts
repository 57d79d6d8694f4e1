import type { AgentDirectory } from "../../libs/journal/agents.ts";
import type { Submissions } from "../../libs/journal/submissions.ts";
import type { ServiceContext } from "../../libs/platform/service.ts";

/** What the routes work with. Calls to `store` are retried for a few seconds, so a restart behind it goes unseen. */
export interface Gateway extends ServiceContext {
  agents: AgentDirectory;
  submissions: Submissions;
  /** Aborted when the gateway stops, to end waits and streams. */
  stopping: AbortSignal;
}

declare module "fastify" {
  interface FastifyRequest {
    /** Of the request's API key. */
    tenant: string;
    /** Names the key without giving it away. */
    sender: string;
  }
}
