import type { Bus } from "../../libs/bus/bus.ts";
import { streamManagerOf } from "../../libs/bus/streams.ts";
import { STREAMS } from "../../libs/protocol/subjects.ts";

/** Gives a function that says whether the results stream has a consumer now. In doubt, it has. */
export function audienceOf(bus: Bus): () => Promise<boolean> {
  const manager = streamManagerOf(bus);
  return async () => {
    try {
      return (await (await manager).streams.info(STREAMS.results)).state.consumer_count > 0;
    } catch {
      return true;
    }
  };
}
