import { maxHeaderSize, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import type { ConnectionError, FastifyError, FastifyReply, FastifyRequest } from "fastify";
import type { Logger } from "pino";
import type { Config } from "../../libs/platform/config.ts";
import type { ProblemBody } from "../../libs/protocol/api.ts";
import { DormouseError, httpStatusOf, type Refusal } from "../../libs/protocol/errors.ts";
import { overLimit } from "../../libs/protocol/limits.ts";

const PROBLEM_TYPE = "application/problem+json";

export const INTERNAL: Refusal = { code: "internal", message: "the gateway failed; its log has the cause" };

export function problemOf({ code, message }: Refusal, status = httpStatusOf(code)): ProblemBody {
  return { type: "about:blank", title: STATUS_CODES[status] ?? "", status, detail: message, code };
}

function headersFor(status: number): Record<string, string> {
  return {
    "content-type": PROBLEM_TYPE,
    ...((status === 429 || status === 503) && { "retry-after": "1" }),
    ...(status === 401 && { "www-authenticate": "Bearer" }),
  };
}

export function sendProblem(reply: FastifyReply, refusal: Refusal, status?: number): FastifyReply {
  const body = problemOf(refusal, status);
  return reply.code(body.status).headers(headersFor(body.status)).send(JSON.stringify(body));
}

/** Answers a request for which there is no reply object, and hangs up. */
export function refuseOnSocket(socket: Duplex, refusal: Refusal): void {
  const problem = problemOf(refusal);
  const body = JSON.stringify(problem);
  const headers = { ...headersFor(problem.status), connection: "close", "content-length": Buffer.byteLength(body) };
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
  if (socket.writable) socket.write(`HTTP/1.1 ${problem.status} ${problem.title}\r\n${lines.join("")}\r\n${body}`);
  socket.destroy();
}

/** The connections that files are coming in on. These have a longer time limit than the server's, and keep it themselves. */
export const uploading = new WeakSet<Duplex>();

/** Answers what Node could not read as HTTP. */
export function refuseUnreadable(error: ConnectionError, socket: Duplex): void {
  if (error.code === "ERR_HTTP_REQUEST_TIMEOUT" && uploading.has(socket)) return;
  refuseOnSocket(
    socket,
    error.code === "HPE_HEADER_OVERFLOW"
      ? { code: "limit_exceeded", message: `the request's path and headers are over ${maxHeaderSize} bytes` }
      : { code: "invalid_request", message: `the request cannot be read as HTTP: ${error.message}` },
  );
}

function refusalFor(error: FastifyError, request: FastifyRequest, { limits }: Config): Refusal | undefined {
  if (error instanceof DormouseError) return error;
  if (error.code === "FST_ERR_CTP_BODY_TOO_LARGE") {
    const name = request.routeOptions.url === "/v1/agents" ? "bundleBytes" : "valueBytes";
    return { code: "limit_exceeded", message: overLimit("the request's body", name, limits[name]) };
  }
  if (error.code === "FST_ERR_BAD_URL")
    return { code: "invalid_request", message: "the path is not percent-encoded UTF-8" };
  return error.statusCode && error.statusCode < 500 ? { code: "invalid_request", message: error.message } : undefined;
}

/** Answers every error as RFC 9457. One that is not meant for users goes to the log instead. */
export const errorHandler =
  (config: Config, log: Logger) =>
  (error: FastifyError, request: FastifyRequest, reply: FastifyReply): void => {
    const refusal = refusalFor(error, request, config);
    // Fastify would hang up on a caller that is still sending its body, who then sees a reset and not the refusal.
    if (error.code === "FST_ERR_CTP_BODY_TOO_LARGE") reply.removeHeader("connection");
    if (!refusal) log.error({ err: error, route: request.routeOptions.url }, "a request failed");
    sendProblem(reply, refusal ?? INTERNAL);
  };
