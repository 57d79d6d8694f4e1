import type { Logger } from "pino";
import type { Bus } from "../../libs/bus/bus.ts";
import { Liveness } from "../../libs/policy/liveness.ts";
import { HEARTBEAT_MS, type Heartbeat } from "../../libs/protocol/fleet.ts";
import { subjects } from "../../libs/protocol/subjects.ts";

interface NodeListeners {
  /** A node has come or gone. */
  onChange(): void;
  /** With each beat of a node that has room. */
  onRoom(): void;
  onLost(): void;
}

/** Keeps a view of the nodes from their heartbeats, and tells of each change. */
export function watchNodes(bus: Bus, log: Logger, { onChange, onRoom, onLost }: NodeListeners): Liveness {
  const nodes = new Liveness();
  let latest = 0;
  bus.listen<Heartbeat>(subjects.heartbeats, (beat) => {
    if ("node" in beat) {
      const changed = nodes.nodeBeat(beat);
      if (!beat.full) onRoom();
      if (!changed) return;
      log.info(beat, "a node changed");
      onChange();
    } else if (beat.scheduler === bus.id && beat.number === latest) {
      // Beats that a paused NATS hands back all at once count as one: the nodes' are still in its buffers.
      const lost = nodes.ownBeat();
      for (const node of lost) log.warn({ node }, "a node is lost");
      if (lost.length === 0) return;
      onChange();
      onLost();
    }
  });
  const beat = (): void => bus.send(subjects.heartbeats, { scheduler: bus.id, number: ++latest } satisfies Heartbeat);
  bus.onConnectionChange(() => nodes.reconnected());
  beat();
  setInterval(beat, HEARTBEAT_MS);
  return nodes;
}
