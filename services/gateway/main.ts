import { setMaxListeners } from "node:events";
import type { AddressInfo } from "node:net";
import { retrying, within } from "../../libs/bus/retry.ts";
import { AgentDirectory } from "../../libs/journal/agents.ts";
import { Submissions } from "../../libs/journal/submissions.ts";
import { listenError, partitionsOf, type RunningService, type ServiceContext } from "../../libs/platform/service.ts";
import { buildApp } from "./app.ts";

const STORE_PATIENCE_MS = 5000;
const CLOSE_IDLE_MS = 50;

export async function start(context: ServiceContext): Promise<RunningService> {
  const { config, bus } = context;
  const store = retrying(context.store, () => within(STORE_PATIENCE_MS));
  const submissions = new Submissions(bus);
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const agents = new AgentDirectory(bus, store);
  const { app, openRequests } = buildApp({ ...context, store, agents, submissions, stopping: stopping.signal });
  await app.listen({ host: config.host, port: config.port }).catch((error) => {
    throw listenError(error, "port", config.port);
  });
  submissions.partitions = await partitionsOf(context);

  return {
    port: (app.server.address() as AddressInfo).port,
    counts: () => ({ open_requests: openRequests() }),
    async stop() {
      stopping.abort();
      // Connections become idle one by one as their requests are answered; one that never sent a request does not.
      setInterval(
        () => app.server[openRequests() > 0 ? "closeIdleConnections" : "closeAllConnections"](),
        CLOSE_IDLE_MS,
      );
      await app.close();
    },
  };
}
