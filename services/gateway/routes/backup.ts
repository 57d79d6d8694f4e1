import type { FastifyInstance } from "fastify";
import type { Gateway } from "../gateway.ts";

export function backupRoutes(_app: FastifyInstance, _gateway: Gateway): void {}
