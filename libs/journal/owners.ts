import type { Bus } from "../bus/bus.ts";
import { HEARTBEAT_MS, type Ownership } from "../protocol/fleet.ts";
import { subjects } from "../protocol/subjects.ts";

const SILENT_MS = 3 * HEARTBEAT_MS;

/** Gives a function from a partition to the scheduler that has lately said that it serves it. */
export function watchOwners(bus: Bus): (partition: number) => string | undefined {
  const owners = new Map<number, { scheduler: string; heardAt: number }>();
  bus.listen<Ownership>(subjects.owners, ({ scheduler, partitions }) => {
    for (const [partition, owner] of owners) if (owner.scheduler === scheduler) owners.delete(partition);
    const owner = { scheduler, heardAt: performance.now() };
    for (const partition of partitions) owners.set(partition, owner);
  });
  return (partition) => {
    const owner = owners.get(partition);
    return owner && performance.now() - owner.heardAt < SILENT_MS ? owner.scheduler : undefined;
  };
}
