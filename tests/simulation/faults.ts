import type { Fleet } from "./fleet/fleet.ts";
import type { Process } from "./world.ts";

/** About twice what it takes to be called lost, so that some outages are noticed and some are not. */
const LONGEST_OUTAGE_MS = 5000;
/** Faults come while there is work to spoil: at most this long after a burst of tasks. */
export const LATEST_FAULT_MS = 4000;

const outage = ({ world }: Fleet): number => world.random.below(LONGEST_OUTAGE_MS);
const oneOf = <Kind extends Process>({ world }: Fleet, processes: Kind[]): Kind | undefined =>
  world.random.pick(processes.filter(({ dead }) => !dead));

function strike(fleet: Fleet, process: Process | undefined, how: "dead" | "frozenUntil" | "cutOffUntil"): void {
  if (!process) return;
  Object.assign(process, { [how]: how === "dead" || Math.max(process[how], fleet.world.now + outage(fleet)) });
  fleet.checker.lostNodes.add(process.name);
  fleet.world.note("victim", `${process.name} ${how} ${process[how]}`);
}

export const FAULTS: Record<string, (fleet: Fleet) => void> = {
  "node crash"(fleet) {
    strike(fleet, oneOf(fleet, fleet.nodes), "dead");
    fleet.world.after(outage(fleet), () => fleet.startNode());
  },
  "node freeze": (fleet) => strike(fleet, oneOf(fleet, fleet.nodes), "frozenUntil"),
  "node cut off": (fleet) => strike(fleet, oneOf(fleet, fleet.nodes), "cutOffUntil"),
  "node drain"(fleet) {
    const node = oneOf(fleet, fleet.nodes);
    node?.after(0, () => node.drain(fleet.world.random.pick([0, 200, 3000])));
    fleet.world.after(outage(fleet), () => fleet.startNode());
  },
  "node joins": (fleet) => fleet.startNode(),
  "scheduler crash"(fleet) {
    strike(fleet, oneOf(fleet, fleet.schedulers), "dead");
    fleet.world.after(outage(fleet), () => fleet.startScheduler());
  },
  "scheduler freeze": (fleet) => strike(fleet, oneOf(fleet, fleet.schedulers), "frozenUntil"),
  "scheduler cut off": (fleet) => strike(fleet, oneOf(fleet, fleet.schedulers), "cutOffUntil"),
  "lease runs out": ({ world, store }) => Object.assign(world.random.pick(store.leases), { holder: "", until: 0 }),
  "state-store crash"(fleet) {
    strike(fleet, fleet.nodeless, "dead");
    fleet.startNodeless();
  },
  "Redis freeze": (fleet) => strike(fleet, fleet.store, "frozenUntil"),
  "Redis full"(fleet) {
    fleet.full = true;
    fleet.world.after(outage(fleet), () => Object.assign(fleet, { full: false }));
  },
  "stream loses its tail": ({ world, streams }) => world.random.pick(streams).loseTail(),
  hibernation(fleet) {
    const node = oneOf(fleet, fleet.nodes);
    node?.after(0, () => {
      for (const session of [...node.held.values()]) session.handle({ type: "hibernate", reason: "request" });
    });
  },
};

/** Each run has only some kinds of fault, since one kind can hide what another would show. */
export function startFaults(fleet: Fleet, busyTimes: number[]): void {
  const { world, network } = fleet;
  const { random } = world;
  const rate = (): number => random.pick([0, 2, 15]);
  network.weather = { drop: rate(), repeat: rate(), delay: rate() };
  fleet.sandboxDeaths = random.pick([0, 10, 60]);
  const kinds = Object.keys(FAULTS).filter(() => random.percent(50));
  for (let count = kinds.length > 0 ? random.below(16) : 0; count > 0; count--) {
    const kind = random.pick(kinds);
    world.after(random.pick(busyTimes) + random.below(random.pick([50, 1000, 1000, LATEST_FAULT_MS])), () => {
      world.note(kind);
      FAULTS[kind](fleet);
    });
  }
}

/** Outages end by themselves. */
export function heal(fleet: Fleet): void {
  fleet.network.weather = { drop: 0, repeat: 0, delay: 0 };
  fleet.sandboxDeaths = 0;
  if (!fleet.nodes.some(({ dead, status }) => !dead && status === "ready")) fleet.startNode();
  fleet.world.note("healed");
}
