import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { writeMembers } from "../../../libs/backup/file.ts";
import { parse } from "../../../libs/protocol/schema-issues.ts";
import { duration } from "../../../libs/protocol/schemas.ts";
import { Allowance } from "../../../libs/transfer/allowance.ts";
import { withBackupCalls } from "../backup/calls.ts";
import { Export } from "../backup/export.ts";
import { Import } from "../backup/import.ts";
import { Transfers } from "../files/transfers.ts";
import type { Gateway } from "../gateway.ts";
import { assertPercentEncoded } from "../requests.ts";

const REST_WAIT_MS = 5000;
/** A client takes a longer silence for a broken connection. */
const MAX_REST_WAIT_MS = 30_000;
/** What an export or an import holds besides a large snapshot or bundle. */
const TRANSFER_BYTES = 32 * 1024 * 1024;
const TRANSFERS_AT_ONCE = 4;

const exportQuery = z
  .strictObject({
    agent: z.string().optional(),
    session: z.string().optional(),
    wait: duration.refine((wait) => wait <= MAX_REST_WAIT_MS, "expected at most 30s").default(REST_WAIT_MS),
  })
  .refine(({ agent, session }) => agent !== undefined || session === undefined, "a session needs its agent");

const importQuery = z.strictObject({
  other_tenant: z.stringbool().default(false),
  resume_running: z.stringbool().default(false),
});

export function backupRoutes(app: FastifyInstance, gateway: Gateway): void {
  const context = withBackupCalls(gateway);
  const transfers = new Transfers(gateway);
  const allowance = new Allowance("gateway", TRANSFERS_AT_ONCE * TRANSFER_BYTES);

  app.get("/v1/export", { exposeHeadRoute: false }, async (request, reply) => {
    assertPercentEncoded(request);
    const { wait, ...scope } = parse(exportQuery, request.query, "query");
    const members = new Export(context, { tenant: request.tenant, ...scope, waitMs: wait }).members();
    const head = { status: 200, headers: { "content-type": "application/x-tar" } };
    await allowance.hold(TRANSFER_BYTES, () => transfers.send(reply, Infinity, head, writeMembers(members)));
  });

  void app.register(async (scope) => {
    // The body is bytes, whatever it is labelled, and is read as it comes.
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser("*", (_request, _body, done) => done(null));
    scope.post("/v1/import", ({ tenant, query }, reply) => {
      const { other_tenant: otherTenant, resume_running: resumeRunning } = parse(importQuery, query, "query");
      const run = (file: AsyncIterable<Uint8Array>) =>
        new Import(context, { tenant, otherTenant, resumeRunning }).run(file);
      return transfers.receive(reply, Infinity, (file) => allowance.hold(TRANSFER_BYTES, () => run(file)));
    });
  });
}
