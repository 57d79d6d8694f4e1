import { setTimeout as sleep } from "node:timers/promises";
import { serve } from "../../libs/bus/calls.ts";
import { AgentDirectory } from "../../libs/journal/agents.ts";
import { HeldSessions } from "../../libs/journal/held-sessions.ts";
import type { RunningService, ServiceContext } from "../../libs/platform/service.ts";
import { Timetable } from "../../libs/platform/timetable.ts";
import type { Address } from "../../libs/protocol/address.ts";
import type { NodeApi } from "../../libs/protocol/fleet.ts";
import { subjects } from "../../libs/protocol/subjects.ts";
import { AwakeSession, type Node } from "./awake-session.ts";
import { fetchBundle } from "./bundles.ts";
import { Doorman } from "./doorman.ts";
import { startHeartbeat } from "./heartbeat.ts";
import { IdleSessions } from "./idle-sessions.ts";
import { inspect } from "./inspect.ts";
import { MemoryKeeper } from "./memory-keeper.ts";
import { ModelCalls } from "./model-calls.ts";
import { startPrewarming } from "./prewarming.ts";
import { Resources } from "./resources/resources.ts";
import { Sandboxes } from "./sandboxes.ts";
import { TurnSlots } from "./turn-slots.ts";
import { Versions } from "./versions.ts";

/** After the drain, for the last commits. Locks that are still held then are voided by the schedulers. */
const HAND_ON_MS = 3000;
const HIBERNATE_WAIT_MS = 1000;

export async function start(context: ServiceContext): Promise<RunningService> {
  const { config, log, bus, store } = context;
  const { limits } = config;
  const models = new ModelCalls(context);
  const resources = new Resources(config.node.memoryBytes, log);
  const sandboxes = await Sandboxes.open(config, resources, log);
  const agents = new AgentDirectory(bus, store);
  const hibernateIfIdle = (address: Address): void => {
    const session = node.awake.get(address);
    if (session?.isIdle) node.idle.hibernate(session, "memory");
  };
  const node: Node = {
    ...context,
    agents,
    models,
    sandboxes,
    timetable: new Timetable(context),
    awake: new Map(),
    waking: new Set(),
    versions: new Versions(context, agents, sandboxes, (addresses) => addresses.forEach(hibernateIfIdle)),
    slots: new TurnSlots(config.node.maxTurns),
    idle: new IdleSessions(agents, () => sessions.size - config.node.maxAwakeSessions),
  };
  const sessions: HeldSessions = new HeldSessions({
    holder: bus.id,
    store,
    limits,
    log,
    hostFor: (session) => new AwakeSession(session, node),
  });
  const doorman = new Doorman(node, sessions, new MemoryKeeper(node, resources));
  startPrewarming(node);

  const api: NodeApi = {
    dispatch: (dispatch) => doorman.dispatch(dispatch),
    async hibernate({ address }) {
      // The lock may be this node's although an attempt to load the session failed.
      if (!sessions.get(address)) await sessions.dispatch({ address, lease: 0, id: 0, tasks: [], reason: "request" });
      const session = sessions.get(address);
      session?.handle({ type: "hibernate", reason: "request" });
      await Promise.race([session?.closed, sleep(HIBERNATE_WAIT_MS)]);
    },
    async drop({ address, epoch }) {
      const session = sessions.get(address);
      if (session?.fence.epoch === epoch) session.abandon();
    },
    inspect: async (name) => inspect(sandboxes, name.tenant, await fetchBundle(store, name), limits),
  };
  serve(bus, subjects.node(bus.id), api, log);
  const sharedWork = serve(bus, subjects.anyNode, api, log);
  const announce = startHeartbeat(bus, () => doorman.shortage() !== undefined);
  doorman.onRoom = announce;

  return {
    counts() {
      const turns = { running_turns: node.slots.running, waiting_turns: node.slots.waiting };
      return { awake_sessions: sessions.size, kept_awake_sessions: node.idle.kept, ...turns, ...sandboxes.counts() };
    },
    resources: () => ({ ...resources.report(), full: doorman.shortage() }),
    async stop() {
      announce("draining");
      await Promise.race([Promise.all([sessions.drain(), sharedWork.drain()]), sleep(config.node.drainTimeMs)]);
      await Promise.race([sessions.drain(true), sleep(HAND_ON_MS)]);
      announce("gone");
      await sandboxes.close();
    },
  };
}
