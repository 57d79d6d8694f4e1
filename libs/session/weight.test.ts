import { expect, test } from "vitest";
import { encode } from "../protocol/codec.ts";
import { MAX_NAME_LENGTH } from "../protocol/guest.ts";
import { weightOf } from "./weight.ts";

const name = "語".repeat(MAX_NAME_LENGTH);
const data = Buffer.alloc(1000);
const key = "k".repeat(32);
const identity = { key, trace: "t".repeat(32), inputHash: "h".repeat(22), json: true };
const big = Number.MAX_SAFE_INTEGER;

// Commits are cut by weight, so a record that weighs too little lets a sandbox make one that NATS refuses.
test.each([
  { type: "accepted", ...identity, input: data },
  { type: "seeded", seed: Buffer.alloc(MAX_NAME_LENGTH) },
  { type: "read", scope: name, clock: Array(100).fill(big) },
  { type: "stepped", step: name, threw: true, data },
  { type: "emitted", scope: name, name, data, key, json: true },
  { type: "logged", scope: name, level: "error", text: name },
  { type: "resolved", scope: name, route: name },
  { type: "requested", effect: big, scope: name, method: name, url: name, hash: name, safe: true, data },
  { type: "responded", effect: big, head: { status: 200, statusText: name, headers: Array(100).fill(["", ""]) }, data },
  {
    type: "ended",
    ...identity,
    error: { code: "outcome_unknown", name: "Error", message: "failed", stack: "at here" },
  },
])("a $type record weighs at least its encoding", (record) => {
  expect(weightOf(record)).toBeGreaterThanOrEqual(encode(record).length);
});
