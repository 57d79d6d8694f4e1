import { z } from "zod";
import { DROPPED_HEADERS } from "../egress/broker.ts";
import type { DeclaredSecret } from "../protocol/manifest.ts";
import { MAX_AGENT_SECRETS, SECRET_NAME, SECRET_NAME_RULE } from "../protocol/store.ts";

const injected = z.strictObject({
  host: z.union([z.string(), z.array(z.string()).min(1)], "expected a host, or a list of them"),
  header: z
    .string()
    .regex(/^[\w!#$%&'*+.^`|~-]+$/, "expected a header's name")
    .toLowerCase()
    .refine((name) => !DROPPED_HEADERS.has(name), "that header belongs to the connection"),
  format: z
    .string()
    .regex(/^[ -~]*$/, "expected printable ASCII")
    .includes("{}", "expected {} where the secret goes")
    .default("{}"),
});

const use = z.union([z.literal("steps"), injected], 'expected "steps", or { host, header, format? }');

/** The `secrets` of an agent's definition. */
export const declaredSecrets = z
  .record(z.string(), use)
  .refine((uses) => Object.keys(uses).every((name) => SECRET_NAME.test(name)), `a name is ${SECRET_NAME_RULE}`)
  .refine((uses) => Object.keys(uses).length <= MAX_AGENT_SECRETS, `expected at most ${MAX_AGENT_SECRETS} secrets`)
  .default({})
  .transform((uses) =>
    Object.entries(uses).map(([name, how]): DeclaredSecret => {
      if (how === "steps") return { name };
      return { name, injection: { hosts: [how.host].flat(), header: how.header, format: how.format } };
    }),
  );
