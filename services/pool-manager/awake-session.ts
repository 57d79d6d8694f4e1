import { needsBlob } from "../../libs/journal/blobs.ts";
import type { HeldSession, TurnCommand, TurnHost } from "../../libs/journal/held-session.ts";
import type { Timetable } from "../../libs/platform/timetable.ts";
import { type Address, agentPathOf, partsOf } from "../../libs/protocol/address.ts";
import type { Notice } from "../../libs/protocol/fleet.ts";
import type { HibernationReason } from "../../libs/protocol/records.ts";
import { subjects } from "../../libs/protocol/subjects.ts";
import { taskIdOf } from "../../libs/protocol/task-key.ts";
import type { AgentSandbox } from "./agent-sandbox.ts";
import { Alarm } from "./alarm.ts";
import type { IdleSessions, Sleeper } from "./idle-sessions.ts";
import { RunningTurn, type TurnTools } from "./running-turn.ts";
import { WorkspaceSlot, type WorkspaceTools } from "./workspace/slot.ts";

/** What a session takes on its node beyond its data. */
const OVERHEAD_BYTES = 8 * 1024;

/** What a node's sessions share. */
export interface Node extends WorkspaceTools, TurnTools {
  idle: IdleSessions;
  timetable: Timetable;
  awake: Map<Address, AwakeSession>;
  /** Those that have been let in and are not awake yet. */
  waking: Set<Address>;
}

/** Carries out a session's commands on a node, and decides nothing. */
export class AwakeSession implements TurnHost, Sleeper {
  readonly agentPath: string;
  readonly #session: HeldSession;
  readonly #node: Node;
  readonly #workspace: WorkspaceSlot;
  #turn: RunningTurn | undefined;
  #alarm: Alarm | undefined;
  /** The sandbox that may still have the state from the last turn. */
  #lastSandbox: AgentSandbox | undefined;

  constructor(session: HeldSession, node: Node) {
    this.#session = session;
    this.#node = node;
    this.#workspace = new WorkspaceSlot(session, node);
    this.agentPath = agentPathOf(session.address);
    session.core.isKeptAwake = () => this.isKeptAwake();
    node.waking.delete(session.address);
    node.awake.set(session.address, this);
  }

  get bytes(): number {
    const { address, core } = this.#session;
    const { stateBytes, inboxBytes, requests } = core.fold;
    const copies = this.#lastSandbox?.hasStateOf(address) ? 2 : 1;
    return OVERHEAD_BYTES + stateBytes * copies + inboxBytes + requests.bytes;
  }

  get isIdle(): boolean {
    return this.#session.core.idle;
  }

  isKeptAwake(): boolean {
    return this.#node.timetable.keepsAwake(this.agentPath, this.#session.address);
  }

  hibernate(reason: HibernationReason): void {
    // One that is deciding on a dispatch is offered again when it is idle again.
    if (this.isIdle) this.#session.handle({ type: "hibernate", reason });
  }

  perform(command: TurnCommand): void {
    const { bus, log, agents, idle } = this.#node;
    const { address } = this.#session;
    switch (command.type) {
      case "find-sandbox":
        idle.remove(this);
        if (this.#turn) this.#turn.findSandbox(command);
        else this.#turn = new RunningTurn(this.#session, this.#workspace, this.#node, this.agentPath, command);
        break;
      case "run": {
        const sandbox = this.#turn?.run(command);
        if (sandbox !== this.#lastSandbox) this.#lastSandbox?.forget(address);
        this.#lastSandbox = sandbox;
        break;
      }
      case "pause":
        this.#turn?.pause(command.lingerMs);
        break;
      case "resume":
        this.#turn?.resume();
        break;
      case "interrupt":
        this.#turn?.interrupt(command.error);
        break;
      case "alarm":
        this.#alarm ??= new Alarm(this.#session, agents);
        this.#alarm.set(command.at);
        break;
      case "deliver":
        this.#turn?.deliver(command.effect, command.part);
        break;
      case "fetch":
        this.#turn?.fetch(command);
        break;
      case "abort-fetch":
        this.#turn?.abortFetch(command.effect);
        break;
      case "leave-sandbox":
        this.#turn?.leave(command.abandoned);
        this.#turn = undefined;
        break;
      case "unpack":
        idle.remove(this);
        this.#workspace.unpack(command).catch((error) => this.#session.fail(error));
        break;
      case "restored":
        this.#lastSandbox?.forget(address);
        this.#workspace.opened?.startOver();
        break;
      case "save-files":
        this.#workspace.opened?.save();
        break;
      case "connect":
        this.#workspace.opened?.connect(command.ticket, command.refusal);
        break;
      case "result": {
        const { waiter, ended } = command;
        const notice: Notice = {
          ticket: waiter.ticket,
          key: ended.key,
          ended: needsBlob(ended.data) ? undefined : ended,
        };
        bus.send(subjects.gateway(waiter.gateway), notice);
        break;
      }
      case "log": {
        const { tenant, agent, sessionId } = partsOf(address);
        const { key, trace } = command.task;
        const fields = {
          source: "agent",
          tenant,
          agent,
          session_id: sessionId,
          task_id: taskIdOf(address, key),
          trace_id: trace,
        };
        log[command.level](fields, "%s", command.text);
        break;
      }
      case "idle":
        idle.add(this);
        break;
    }
  }

  close(lost: boolean): void {
    this.#workspace.close(lost);
    this.#alarm?.set(Number.POSITIVE_INFINITY);
    this.#node.idle.remove(this);
    this.#node.awake.delete(this.#session.address);
    this.#node.idle.onIdle?.();
    this.#lastSandbox?.forget(this.#session.address);
  }
}
