import { pino } from "pino";
import { Bus } from "../../libs/bus/bus.ts";
import { Calls } from "../../libs/bus/calls.ts";
import { retrying, within } from "../../libs/bus/retry.ts";
import { bodyOf, endOf, unpackEntry } from "../../libs/journal/packing.ts";
import { addressOf } from "../../libs/protocol/address.ts";
import { DEFAULT_LIMITS } from "../../libs/protocol/limits.ts";
import { subjects } from "../../libs/protocol/subjects.ts";

/** A session's whole journal, uncompressed, as text to search. */
export async function journalOf({ fleet }, agent, sessionId) {
  const bus = await Bus.connect(fleet.nats.url, "test", pino({ enabled: false }));
  const store = retrying(new Calls(bus).to(subjects.store, "state-store"), () => within(30_000));
  const address = addressOf({ tenant: "default", agent, sessionId }, DEFAULT_LIMITS);
  const bodies = [];
  try {
    for (let after = 0; ; ) {
      const { entries } = await store.read({ address, after });
      if (entries.length === 0) return Buffer.concat(bodies).toString();
      bodies.push(...entries.map(bodyOf));
      after = endOf(unpackEntry(entries.at(-1)));
    }
  } finally {
    await bus.close();
  }
}
