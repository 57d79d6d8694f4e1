import pg from "pg";
import { defineAgent, OutcomeUnknownError } from "../../../libs/sdk/index.ts";

const settings = (name: string, url: string) => ({ connectionString: url, application_name: name });

interface Job {
  /** Each runs in the step, in order. */
  sql: string[];
  ownClient?: string;
  idempotent?: boolean;
  recover?: boolean;
}

export default defineAgent({
  name: "bookkeeper",
  secrets: { DATABASE_URL: "steps" },
  resources: { db: ({ secrets }) => new pg.Pool(settings("pool", secrets.DATABASE_URL)) },
  async onTask(ctx, { sql, ownClient, idempotent, recover }: Job) {
    const run = (statements: string[]) =>
      ctx.step(
        "sql",
        async ({ resources, secrets }) => {
          const own = ownClient ? new pg.Client(settings(ownClient, secrets.DATABASE_URL)) : undefined;
          await own?.connect();
          const client = own ?? (await resources.db.connect());
          try {
            let rows: unknown[] = [];
            for (const statement of statements) ({ rows } = await client.query(statement));
            return rows;
          } finally {
            if ("release" in client) client.release();
          }
        },
        { idempotent },
      );
    try {
      return await run(sql);
    } catch (error) {
      if (!recover || !(error instanceof OutcomeUnknownError)) throw error;
      const retried = await run(sql).catch((refusal: Error) => refusal.message);
      ctx.resolve(error);
      const rows = await run(["select 1 as reopened"]);
      await ctx.waitFor("go");
      return { first: error.message, retried, rows };
    }
  },
});
