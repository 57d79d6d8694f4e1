import type { Bus } from "../../libs/bus/bus.ts";
import { partitionOf } from "../../libs/protocol/address.ts";
import { encode } from "../../libs/protocol/codec.ts";
import { type Handover, HEARTBEAT_MS, type Ownership } from "../../libs/protocol/fleet.ts";
import { publicSubjects, subjects } from "../../libs/protocol/subjects.ts";
import type { Partition } from "./partition.ts";

/**
 * Invites senders to hand over their tasks for the `held` partitions directly, which spares JetStream a write,
 * a delivery and two acknowledgements for each. Gives a function that tells them of a change at once.
 */
export function takeHandovers(bus: Bus, held: Map<number, Partition>, partitions: number): () => void {
  bus.listen<Handover>(subjects.scheduler(bus.id), (handover) => {
    const [address, task] = handover;
    const partition = partitionOf(address, partitions);
    if (!held.get(partition)?.offer(handover)) bus.publish(publicSubjects.tasks(partition, address), encode(task));
  });
  const announce = (): void =>
    bus.send(subjects.owners, { scheduler: bus.id, partitions: [...held.keys()] } satisfies Ownership);
  setInterval(announce, HEARTBEAT_MS);
  return announce;
}
