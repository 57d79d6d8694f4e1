import type { FastifyInstance } from "fastify";
import { z } from "zod";
import type { Page } from "../../../libs/protocol/api.ts";
import { parse } from "../../../libs/protocol/schema-issues.ts";
import { MAX_SECRET_BYTES, MIN_SECRET_BYTES, SECRET_NAME, SECRET_NAME_RULE } from "../../../libs/protocol/store.ts";
import type { Gateway } from "../gateway.ts";

const secretPath = z.object({ name: z.string().regex(SECRET_NAME, `expected ${SECRET_NAME_RULE}`) });

const fits = (value: string): boolean =>
  value.isWellFormed() && Buffer.byteLength(value) >= MIN_SECRET_BYTES && Buffer.byteLength(value) <= MAX_SECRET_BYTES;

const secretBody = z.strictObject({
  value: z.string().refine(fits, `expected ${MIN_SECRET_BYTES} to ${MAX_SECRET_BYTES} bytes of text`),
});

/** No route gives a value back. */
export function secretRoutes(app: FastifyInstance, { store }: Gateway): void {
  app.put("/v1/secrets/:name", async ({ tenant, params, body }, reply) => {
    await store.putSecret({ tenant, ...parse(secretPath, params, "path"), ...parse(secretBody, body, "body") });
    return reply.code(204).send();
  });

  app.delete("/v1/secrets/:name", async ({ tenant, params }, reply) => {
    await store.deleteSecret({ tenant, ...parse(secretPath, params, "path") });
    return reply.code(204).send();
  });

  app.get("/v1/secrets", async ({ tenant }): Promise<Page<{ name: string }>> => {
    const names = await store.listSecrets({ tenant });
    return { items: names.map((name) => ({ name })), next_cursor: null };
  });
}
