import { randomUUID } from "node:crypto";
import type { RawMember } from "../../../libs/backup/file.ts";
import { type Body, MAX_PROBLEMS, memberOf } from "../../../libs/backup/members.ts";
import { isUnavailable } from "../../../libs/bus/retry.ts";
import { agentsOf } from "../../../libs/journal/every-agent.ts";
import { type Address, addressOf, agentPathOf, partsOf } from "../../../libs/protocol/address.ts";
import { DormouseError, messageOf } from "../../../libs/protocol/errors.ts";
import type { AgentVersion } from "../../../libs/protocol/manifest.ts";
import { chunkCountOf } from "../../../libs/protocol/payload.ts";
import { orNotFound } from "../routes/sessions.ts";
import { joinAhead } from "./ahead.ts";
import type { BackupContext } from "./calls.ts";
import { openAtRest, SessionExport } from "./export-session.ts";
import { InTransit } from "./in-transit.ts";

const SESSIONS_AT_ONCE = 16;
const LISTED_AT_ONCE = 200;
const TRIES = 3;

export interface Scope {
  tenant: string;
  agent?: string;
  session?: string;
  /** For each session that has a turn to run. */
  waitMs: number;
}

type Members = AsyncGenerator<RawMember>;
/** The end of a session whose turn needs a version. */
type Done = RawMember & { needs?: AgentVersion };

/** The members of one export file. */
export class Export {
  readonly #context: BackupContext;
  readonly #scope: Scope;
  readonly #inTransit: InTransit;
  /** What the addresses in it start with. For one session, all of it. */
  readonly #prefix: string;
  readonly #versions = new Set<string>();
  readonly #summary: Body<"end"> = { agents: 0, sessions: 0, running: 0, missing: 0, failed: 0, problems: [] };

  constructor(context: BackupContext, scope: Scope) {
    const { tenant, agent, session } = scope;
    const address =
      agent === undefined ? "" : addressOf({ tenant, agent, sessionId: session ?? "-" }, context.config.limits);
    this.#context = context;
    this.#scope = scope;
    this.#prefix = session === undefined ? `${agentPathOf(address) || tenant}.` : address;
    this.#inTransit = new InTransit(context, (to) =>
      session === undefined ? to.startsWith(this.#prefix) : to === address,
    );
  }

  async *members(): Members {
    const { store, agents } = this.#context;
    const { tenant, agent, session } = this.#scope;
    const prefix = this.#prefix;
    const chosen = agent === undefined ? agentsOf(store, tenant) : [await agents.get(`${tenant}.${agent}`)];
    if (session !== undefined) await orNotFound(this.#context, prefix, await store.describe({ address: prefix }));
    await this.#inTransit.start(prefix);
    yield memberOf("start", { id: randomUUID(), tenant, at: Date.now() });
    for await (const current of chosen) {
      this.#summary.agents++;
      yield* this.#version(current, true);
      const addresses = this.#addressesOf(`${tenant}.${current.manifest.name}`);
      for await (const member of joinAhead(addresses, SESSIONS_AT_ONCE, (address) => this.#session(address))) {
        const { needs } = member as Done;
        if (needs) yield* this.#version(needs, false);
        yield member;
      }
    }
    yield memberOf("end", this.#summary);
  }

  async *#addressesOf(agentPath: string): AsyncGenerator<Address> {
    if (this.#scope.session !== undefined) return yield this.#prefix;
    for (let after: string | undefined; ; ) {
      const page = await this.#context.store.listSessions({ agentPath, prefix: "", after, limit: LISTED_AT_ONCE });
      for (const { sessionId } of page) yield `${agentPath}.${Buffer.from(sessionId).toString("base64url")}`;
      if (page.length < LISTED_AT_ONCE) return;
      after = page.at(-1)?.sessionId;
    }
  }

  async *#version({ tenant, version, size, manifest: { name } }: AgentVersion, current: boolean): Members {
    if (this.#versions.has(version)) return;
    this.#versions.add(version);
    for (let index = 0; index < chunkCountOf(size); index++) {
      const data = await this.#context.store.readBundle({ tenant, version, size, index });
      if (!data) throw new DormouseError("not_found", `the bundle of ${name} (${version}) is missing from storage`);
      yield memberOf("bundle", { data });
    }
    yield memberOf("agent", { name, version, current });
  }

  /** One that cannot be read is left out and reported, so that it does not cost the others their backup. */
  async *#session(address: Address): AsyncGenerator<Done> {
    const context = this.#context;
    const summary = this.#summary;
    for (let tries = 1; ; tries++) {
      let begun = false;
      try {
        const opened = await openAtRest(context, address, this.#scope.waitMs);
        if (!opened) return;
        const session = new SessionExport(context, this.#inTransit, address, opened);
        begun = true;
        yield* session.members();
        const version = session.turn?.version;
        const needs = version ? await context.store.getAgent({ agentPath: agentPathOf(address), version }) : null;
        summary.sessions++;
        summary.running += Number(opened.info.busy);
        summary.missing += session.missing;
        return yield { ...memberOf("done", {}), needs: needs ?? undefined };
      } catch (error) {
        if (isUnavailable(error)) throw error;
        if (begun) yield memberOf("void", {});
        if (tries < TRIES) continue;
        const { agent, sessionId: session_id } = partsOf(address);
        if (summary.failed++ < MAX_PROBLEMS) summary.problems.push({ agent, session_id, message: messageOf(error) });
        return;
      }
    }
  }
}
