import { badFile, readMembers } from "../../../libs/backup/file.ts";
import { type Body, MAX_PROBLEMS, type Member, openMember } from "../../../libs/backup/members.ts";
import type { ImportReport } from "../../../libs/client/backup.ts";
import { addressOf, agentPathOf } from "../../../libs/protocol/address.ts";
import { DormouseError, type ErrorCode } from "../../../libs/protocol/errors.ts";
import type { BackupContext } from "./calls.ts";
import { AgentImport } from "./import-agents.ts";
import { type ImportPlan, SessionImport } from "./import-session.ts";

/** The members that are being stored while the next are read. */
const WINDOW = { members: 128, bytes: 4 * 1024 * 1024 };
/** These are no fault of one session, so they end the import. */
const FATAL = new Set<ErrorCode>(["unavailable", "store_full", "internal"]);

export interface ImportOptions {
  tenant: string;
  otherTenant: boolean;
  resumeRunning: boolean;
}

/** A session whose members are being taken. Blobs and packs go side by side, and all else in order. */
interface Current {
  header: Body<"session">;
  session?: SessionImport;
  failed: boolean;
  begun?: Promise<unknown>;
  latest?: Promise<unknown>;
}

/** Takes one export file. Its sessions stay still until the last has arrived, so that none messages one that is yet to come. */
export class Import {
  readonly #context: BackupContext;
  readonly #options: ImportOptions;
  readonly #agents: AgentImport;
  readonly #report: ImportReport = {
    agents: [],
    imported: 0,
    skipped: 0,
    failed: 0,
    marked: 0,
    renumbered: 0,
    messages: 0,
    problems: [],
    missing_secrets: [],
  };
  readonly #window: { work: Promise<unknown>; bytes: number }[] = [];
  #windowBytes = 0;
  #plan!: ImportPlan;
  #current: Current | undefined;
  #fatal: unknown;

  constructor(context: BackupContext, options: ImportOptions) {
    this.#context = context;
    this.#options = options;
    this.#agents = new AgentImport(context, options.tenant);
  }

  async run(file: AsyncIterable<Uint8Array>): Promise<ImportReport> {
    try {
      for await (const raw of readMembers(file)) {
        await this.#take(openMember(raw), raw.body.length);
        while (this.#window.length > WINDOW.members || this.#windowBytes > WINDOW.bytes) await this.#awaitOldest();
        if (this.#fatal) break;
      }
    } finally {
      while (this.#window.length > 0) await this.#awaitOldest();
      await this.#current?.session?.drop().catch(() => {});
    }
    if (this.#fatal) throw this.#fatal;
    await this.#release();
    return { ...this.#report, missing_secrets: await this.#agents.missingSecrets() };
  }

  async #take({ kind, body }: Member, bytes: number): Promise<void> {
    const current = this.#current;
    if (kind === "start") return this.#start(body);
    if (kind === "bundle") return this.#agents.addBytes(body);
    if (kind === "agent") return this.#agent(body);
    if ((kind === "session" || kind === "end") === !!current) throw badFile(`has its ${kind} out of place`);
    if (kind === "session") return this.#begin(body);
    if (!current || kind === "end") return;

    const isBulk = kind === "chunk" || kind === "pack";
    const work = this.#after(isBulk ? current.begun : current.latest, current, (session) => {
      if (kind === "done") return this.#finish(session);
      return kind === "void" ? session.drop() : session[kind](body as never);
    });
    current.latest = isBulk ? Promise.all([current.latest, work]).then(() => {}) : work;
    const isLast = kind === "done" || kind === "void";
    if (isLast) this.#current = undefined;
    this.#window.push({ work: kind === "done" ? work.then(() => this.#countOccupied(current)) : work, bytes });
    this.#windowBytes += bytes;
  }

  #start({ id, tenant: from }: Body<"start">): void {
    const { tenant, otherTenant, resumeRunning } = this.#options;
    if (this.#plan) throw badFile("has its start out of place");
    if (from !== tenant && !otherTenant)
      throw badFile(
        `is of the tenant ${from}, and this key of ${tenant}: idempotency keys would be forgotten. To accept that, add --other-tenant (other_tenant)`,
      );
    this.#plan = { exportId: id, tenant: [from, tenant], resumeRunning };
  }

  async #agent(body: Body<"agent">): Promise<void> {
    const { name, version, current } = body;
    try {
      const outcome = await this.#agents.take(body);
      if (current) this.#report.agents.push({ name, version, outcome });
    } catch (error) {
      this.#fail(error, name);
    }
  }

  #begin(header: Body<"session">): void {
    const current: Current = { header, failed: false };
    current.begun = this.#open(current).catch((error) => this.#failSession(current, error));
    current.latest = current.begun;
    this.#current = current;
  }

  async #open(current: Current): Promise<void> {
    const context = this.#context;
    const { agent, sessionId } = current.header;
    const address = addressOf({ tenant: this.#options.tenant, agent, sessionId }, context.config.limits);
    await context.agents.get(agentPathOf(address));
    const session = new SessionImport(context, this.#plan, address, current.header);
    await session.begin();
    current.session = session;
  }

  async #after(
    earlier: Promise<unknown> | undefined,
    current: Current,
    step: (session: SessionImport) => Promise<void>,
  ): Promise<void> {
    await earlier;
    const { session, failed } = current;
    if (!session || session.occupant || failed || this.#fatal) return;
    try {
      await step(session);
    } catch (error) {
      await this.#failSession(current, error);
    }
  }

  async #finish(session: SessionImport): Promise<void> {
    const isMarked = await session.finish();
    if (session.occupant) return;
    const report = this.#report;
    report.imported++;
    report.marked += Number(isMarked);
    report.renumbered += Number(session.shift > 0);
    report.messages += session.messages;
  }

  async #countOccupied(current: Current): Promise<void> {
    const { occupant } = current.session ?? {};
    if (!occupant) return;
    if (occupant.createdAt === current.header.createdAt) this.#report.skipped++;
    else
      await this.#failSession(current, new DormouseError("already_exists", "another session has this id, and stays"));
  }

  async #failSession(current: Current, error: unknown): Promise<void> {
    if (current.failed) return;
    current.failed = true;
    this.#fail(
      error,
      current.header.agent,
      current.header.sessionId.slice(0, this.#context.config.limits.sessionIdBytes),
    );
    // It expires anyway.
    await current.session?.drop().catch(() => {});
  }

  #fail(error: unknown, agent: string, session_id?: string): void {
    if (!(error instanceof DormouseError) || FATAL.has(error.code)) this.#fatal ??= error;
    else if (this.#report.failed++ < MAX_PROBLEMS)
      this.#report.problems.push({ agent, session_id, code: error.code, message: error.message });
  }

  async #awaitOldest(): Promise<void> {
    const oldest = this.#window.shift();
    this.#windowBytes -= oldest?.bytes ?? 0;
    await oldest?.work;
  }

  async #release(): Promise<void> {
    const { backup, submissions } = this.#context;
    const held = { tenant: this.#options.tenant, exportId: this.#plan.exportId };
    for (let partition = 0; partition < submissions.partitions; partition++)
      while ((await backup.release({ partition, ...held })) > 0);
  }
}
