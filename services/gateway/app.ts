import Fastify, { type FastifyInstance } from "fastify";
import { healthOf } from "../../libs/platform/service.ts";
import { DormouseError, messageOf } from "../../libs/protocol/errors.ts";
import { authenticator } from "./auth.ts";
import { shieldFilePath } from "./files/url-path.ts";
import type { Gateway } from "./gateway.ts";
import { OpenRequests } from "./open-requests.ts";
import { errorHandler, refuseUnreadable, sendProblem } from "./problems.ts";
import { maxBodyBytes } from "./requests.ts";
import { agentRoutes } from "./routes/agents.ts";
import { backupRoutes } from "./routes/backup.ts";
import { eventRoutes } from "./routes/events.ts";
import { fileRoutes } from "./routes/files.ts";
import { fleetRoutes } from "./routes/fleet.ts";
import { historyRoutes } from "./routes/history.ts";
import { secretRoutes } from "./routes/secrets.ts";
import { sessionRoutes } from "./routes/sessions.ts";
import { taskRoutes } from "./routes/tasks.ts";
import { acceptWebSockets, UpgradingOnlyWebSockets, WEBSOCKET_PATH } from "./websocket/upgrade.ts";

const HEALTH_PATHS = ["/healthz", "/readyz"];
/** Node's limit on a request's head is the real one; a long session id gets its own error. */
const MAX_PARAM_LENGTH = 1 << 20;
const REQUEST_TIMEOUT_MS = 120_000;

const utf8 = new TextDecoder("utf-8", { fatal: true });

export function buildApp(gateway: Gateway): { app: FastifyInstance; openRequests(): number } {
  const { config, log, isReady } = gateway;
  const identify = authenticator(config.apiKeys);
  const handleError = errorHandler(config, log);
  const app = Fastify({
    http: { IncomingMessage: UpgradingOnlyWebSockets },
    bodyLimit: maxBodyBytes(gateway),
    requestTimeout: REQUEST_TIMEOUT_MS,
    routerOptions: { maxParamLength: MAX_PARAM_LENGTH },
    rewriteUrl: shieldFilePath,
    frameworkErrors: handleError,
    clientErrorHandler: refuseUnreadable,
    return503OnClosing: false,
  });
  app.setErrorHandler(handleError);
  app.setNotFoundHandler(({ method }, reply) =>
    sendProblem(reply, { code: "not_found", message: `no route takes a ${method} at this path` }),
  );

  // Every body is JSON, whatever it is labelled: `curl -d` says that it is a form.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", { parseAs: "buffer" }, (_request, body: Buffer, done) => {
    let value: unknown;
    try {
      value = body.length === 0 ? undefined : JSON.parse(utf8.decode(body));
    } catch (error) {
      return done(new DormouseError("invalid_request", `the body is not valid JSON: ${messageOf(error)}`));
    }
    done(null, value);
  });

  const requests = new OpenRequests(gateway);
  app.decorateRequest("tenant", "");
  app.decorateRequest("sender", "");
  app.addHook("onRequest", (request, reply, done) => {
    if (HEALTH_PATHS.includes(request.url)) return done();
    const { tenant, sender } = identify(request.headers.authorization);
    request.tenant = tenant;
    request.sender = sender;
    requests.open();
    reply.raw.on("close", requests.close);
    done();
  });

  for (const path of HEALTH_PATHS) app.get(path, (_request, reply) => reply.code(healthOf(path, isReady)).send());
  for (const routes of [
    taskRoutes,
    sessionRoutes,
    eventRoutes,
    fileRoutes,
    historyRoutes,
    backupRoutes,
    agentRoutes,
    secretRoutes,
    fleetRoutes,
  ])
    routes(app, gateway);
  app.get(WEBSOCKET_PATH, (_request, reply) =>
    sendProblem(reply, { code: "invalid_request", message: "this route takes a WebSocket handshake, with no query" }),
  );
  acceptWebSockets(app.server, gateway, requests, identify);
  return { app, openRequests: () => requests.count };
}
