import fc from "fast-check";
import { expect, test } from "vitest";
import { addressOf, checkAddress, hashTokens } from "./address.ts";
import { DEFAULT_LIMITS } from "./limits.ts";

const addressFor = (sessionId, agent = "support") => addressOf({ tenant: "acme", agent, sessionId }, DEFAULT_LIMITS);

test("any session id makes three plain tokens, and comes back from them", () => {
  fc.assert(
    fc.property(fc.string({ unit: "binary", minLength: 1, maxLength: 64 }), (sessionId) => {
      expect(addressFor(sessionId)).toMatch(/^acme\.support\.[\w-]+$/);
      expect(checkAddress(addressFor(sessionId), DEFAULT_LIMITS).sessionId).toBe(sessionId);
    }),
    { seed: 1, examples: [["a b.*>\r\n"], ["\ufeffmark"], ["{0}"]] },
  );
});

test.each([
  ["", "support", "session_id is empty"],
  ["é".repeat(129), "support", "limits.sessionIdBytes (256)"],
  ["half \ud83d", "support", "session_id is not well-formed Unicode"],
  ["s", "a.b", "not an agent's name"],
  ["s", "support\n", "not an agent's name"],
])("bad names are refused with the cause (%#)", (sessionId, agent, cause) => {
  expect(() => addressFor(sessionId, agent)).toThrow(cause);
});

test.each([
  "acme.support.czE=",
  "acme.support.czF",
  "acme.support._w",
  "acme.support.czE.x",
  "acme.support",
  "*.a.czE",
])("%s is not a session's one spelling", (address) => {
  expect(() => checkAddress(address, DEFAULT_LIMITS)).toThrow(expect.objectContaining({ code: "invalid_request" }));
});

test("the hash is 32-bit FNV-1a of the tokens without their dots", () => {
  expect([hashTokens("a"), hashTokens("fo.ob.ar")]).toEqual([0xe40c292c, 0xbf9cf968]);
});
