import { serve } from "../../../libs/bus/calls.ts";
import { ROUTING_SUBJECT, type RoutingApi } from "../../../libs/protocol/routing.ts";
import type { Feature, Parts } from "../parts.ts";
import { startCollector } from "../versions/collector.ts";
import { servePublishers } from "./publishers.ts";
import type { Router } from "./router.ts";

/** Routing, and the collection of versions. */
export function startSkills(parts: Parts, router: Router): Feature {
  const api: RoutingApi = { route: (request) => router.route(request), reroute: (request) => router.reroute(request) };
  const server = serve(parts.bus, ROUTING_SUBJECT, api, parts.log);
  const stopPublishers = servePublishers(parts, api);
  const stopCollector = startCollector(parts);
  return {
    stop() {
      stopPublishers();
      stopCollector();
      return server.drain();
    },
  };
}
