import type { Logger } from "pino";
import type { Bus } from "../../libs/bus/bus.ts";
import { Liveness } from "../../libs/policy/liveness.ts";
import { HEARTBEAT_MS, type Heartbeat } from "../../libs/protocol/fleet.ts";
import { subjects } from "../../libs/protocol/subjects.ts";

/** Keeps a view of the nodes from their heartbeats, and calls `onChange` when one comes or goes. */
export function watchNodes(bus: Bus, log: Logger, onChange: () => void): Liveness {
  const nodes = new Liveness();
  let latest = 0;
  bus.listen<Heartbeat>(subjects.heartbeats, (beat) => {
    if ("node" in beat) {
      if (!nodes.nodeBeat(beat)) return;
      log.info(beat, "a node changed");
      onChange();
    } else if (beat.scheduler === bus.id && beat.number === latest) {
      // Beats that a paused NATS hands back all at once count as one: the nodes' are still in its buffers.
      const lost = nodes.ownBeat();
      for (const node of lost) log.warn({ node }, "a node is lost");
      if (lost.length > 0) onChange();
    }
  });
  const beat = (): void => bus.send(subjects.heartbeats, { scheduler: bus.id, number: ++latest } satisfies Heartbeat);
  bus.onConnectionChange(() => nodes.reconnected());
  beat();
  setInterval(beat, HEARTBEAT_MS);
  return nodes;
}
