import type { Bus } from "../../libs/bus/bus.ts";
import { HEARTBEAT_MS, type Heartbeat } from "../../libs/protocol/fleet.ts";
import { subjects } from "../../libs/protocol/subjects.ts";

type Status = Extract<Heartbeat, { node: string }>["status"];

/** Tells the schedulers that this node is there. Gives a function that beats now, and may change the status. */
export function startHeartbeat(bus: Bus, isFull: () => boolean): (status?: Status) => void {
  let status: Status = "ready";
  const beat = (): void =>
    bus.send(subjects.heartbeats, { node: bus.id, status, full: isFull() || undefined } satisfies Heartbeat);
  bus.listen<Heartbeat>(subjects.heartbeats, (heard) => {
    if ("scheduler" in heard && heard.number === 1) beat();
  });
  setInterval(beat, HEARTBEAT_MS);
  beat();
  return (next = status) => {
    status = next;
    beat();
  };
}
