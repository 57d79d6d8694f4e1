import { expect, test } from "vitest";
import { redisBenches } from "./benches.ts";
import { ADDRESS as address, writer } from "./writer.ts";

const open = redisBenches();

test("a session is not erased while its answer to a caller is in the outbox", async () => {
  const { store, scripts, sessions } = await open();
  const { commit } = await writer(store, "a", 1);
  const answer = {
    type: "posted",
    to: "acme.caller.czE",
    key: "k",
    trace: "t",
    purpose: { kind: "answer", effect: 1 },
  };
  await commit([answer], { release: true });
  const { erase, describe } = sessions;
  await expect(erase({ address })).rejects.toMatchObject({ code: "unavailable" });

  await scripts.onPartition("outbox", 0, "", `${address} 1`);
  await erase({ address });
  expect(await describe({ address })).toBeNull();
});
