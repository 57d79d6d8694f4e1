import { retry, retrying } from "../../../libs/bus/retry.ts";
import type { AgentDirectory } from "../../../libs/journal/agents.ts";
import type { HeldSession } from "../../../libs/journal/held-session.ts";
import type { ServiceContext } from "../../../libs/platform/service.ts";
import { agentPathOf, partsOf } from "../../../libs/protocol/address.ts";
import { messageOf } from "../../../libs/protocol/errors.ts";
import type { HttpRequest } from "../../../libs/protocol/guest.ts";
import { notSet } from "../../../libs/protocol/store.ts";
import type { Sandboxes } from "../sandboxes.ts";
import type { Version } from "../version.ts";
import type { Order } from "./commands.ts";
import type { Setup } from "./surroundings.ts";
import { type Unpack, Workspace } from "./workspace.ts";

export interface WorkspaceTools extends ServiceContext {
  agents: AgentDirectory;
  sandboxes: Sandboxes;
}

/** No secret is added to a job, so the mask for this is that of the secrets that steps hold. */
const NO_HOST = new URL("workspace:");

const setupOf = ({ agent, secrets }: Pick<Version, "agent" | "secrets">): Setup => ({
  agent,
  secretOf: (name) => secrets?.named(name) ?? notSet(name),
  mask: () => secrets?.maskFor(NO_HOST),
});

/** An awake session's workspace, which is only made once something needs it. Most sessions never do. */
export class WorkspaceSlot {
  /** Names this incarnation of the session to the pools. */
  readonly owner: string;
  opened: Workspace | undefined;
  readonly #session: HeldSession;
  readonly #tools: WorkspaceTools;
  #closed = false;

  constructor(session: HeldSession, tools: WorkspaceTools) {
    this.owner = `${session.address} ${session.origin}`;
    this.#session = session;
    this.#tools = tools;
  }

  beginTurn(version: Version): void {
    if (this.opened || Workspace.hasProcesses(this.#session.core.fold, this.owner)) this.#begin(setupOf(version));
  }

  /** Gives a function that aborts the job. */
  send(version: Version, request: HttpRequest, order: Omit<Order, "setup" | "signal">): () => void {
    const setup = setupOf(version);
    return (this.opened ?? this.#begin(setup)).send(request, { ...order, setup });
  }

  async unpack(command: Unpack): Promise<void> {
    const agent = await retry(
      () => this.#tools.agents.get(agentPathOf(this.#session.address)),
      () => !this.#closed,
    );
    if (this.#closed) return;
    (this.opened ?? this.#open(setupOf({ agent, secrets: undefined }))).unpack(command, agent);
  }

  close(lost: boolean): void {
    this.#closed = true;
    this.opened?.close(lost);
  }

  #begin(setup: Setup): Workspace {
    const workspace = this.opened ?? this.#open(setup);
    workspace.beginTurn(setup);
    return workspace;
  }

  #open(setup: Setup): Workspace {
    const session = this.#session;
    const { address, origin, core, fence } = session;
    const { config, log, packs, sandboxes } = this.#tools;
    const { tenant, agent, sessionId } = partsOf(address);
    this.opened = new Workspace(
      {
        fold: core.fold,
        packs: { store: retrying(packs, () => () => !this.#closed), address, origin },
        limits: config.limits,
        sandboxes,
        owner: this.owner,
        epoch: fence.epoch,
        handle: (event) => session.handle(event),
        giveWay() {
          const idle = core.idle && !core.isKeptAwake();
          if (idle) session.handle({ type: "hibernate", reason: "capacity" });
          return idle;
        },
        warn: (error) =>
          log.warn({ tenant, agent, session_id: sessionId, reason: messageOf(error) }, "a workspace's upkeep failed"),
      },
      setup,
    );
    return this.opened;
  }
}
