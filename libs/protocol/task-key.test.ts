import fc from "fast-check";
import { expect, test } from "vitest";
import { splitTaskId, stampOf, taskIdOf, taskKeyFor } from "./task-key.ts";

const address = "acme.support.czE";

test("a task's id and its caller's tenant locate it, whatever its idempotency key", () => {
  fc.assert(
    fc.property(fc.oneof(fc.string({ unit: "binary" }), fc.uuid({ version: 7 })), (idempotencyKey) => {
      const key = taskKeyFor(address, idempotencyKey);
      expect(splitTaskId("acme", taskIdOf(address, key))).toEqual({ address, key });
      expect(taskKeyFor(address, idempotencyKey)).toBe(key);
      expect(taskKeyFor("other.support.czE", idempotencyKey)).not.toBe(key);
    }),
    { seed: 1 },
  );
});

test.each([
  ["017f22e2-79b0-7cc3-98c4-dc0c0c07398f", 0x017f22e279b0],
  ["FFFFFFFF-FFFF-7FFF-BFFF-FFFFFFFFFFFF", 2 ** 48 - 1],
  ["017f22e2-79b0-4cc3-98c4-dc0c0c07398f", 0],
  ["order-17", 0],
])("the key %s is stamped %i", (idempotencyKey, stamp) => {
  expect(stampOf(taskKeyFor(address, idempotencyKey))).toBe(stamp);
});

test("what is not a task's id locates nothing", () => {
  const id = taskIdOf(address, taskKeyFor(address, "key"));
  for (const bad of ["", "support.czE", "support.czE.short", `${id}.x`, `other.${id}`, `${id}\n`]) {
    expect(splitTaskId("acme", bad)).toBeUndefined();
  }
});
