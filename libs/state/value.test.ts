import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { jsonTextOf, toJsonText } from "./json.ts";
import { anyValue, damaged, picture } from "./test-values.ts";
import { checkValue, decodeValue, encodeValue, isJson, ValueError } from "./value.ts";

const encode = (value) => encodeValue(value, "state", 200);
const roundTrip = (value) => decodeValue(encode(value));
const tagged = (json) => {
  const text = Buffer.from(JSON.stringify(json).replaceAll("~", "\x7f"));
  return Buffer.concat([Buffer.of(0xc5, text.length >> 8, text.length & 255), text]);
};

describe("encoding", () => {
  test("every value comes back as it went in", () => {
    fc.assert(
      fc.property(anyValue, (value) => {
        expect(picture(roundTrip(value))).toBe(picture(value));
      }),
      { seed: 1, numRuns: 1000 },
    );
  });

  test("JSON data is exactly its text", () => {
    fc.assert(
      fc.property(fc.json(), (text) => {
        const bytes = encode(JSON.parse(text));
        expect(isJson(bytes)).toBe(true);
        expect(Buffer.from(bytes).toString()).toBe(text);
      }),
      { seed: 2 },
    );
  });

  test("holes become undefined, and hidden properties are ignored", () => {
    expect(roundTrip(new Array(2))).toStrictEqual([undefined, undefined]);
    const bare = Object.assign(Object.create(null), { a: 1, [Symbol()]: () => {} });
    expect(roundTrip(Object.defineProperty(bare, "hidden", { value: () => {} }))).toStrictEqual({ a: 1 });
  });

  test("a hidden toJSON is not called", () => {
    const toJSON = () => "called";
    const value = [Object.defineProperty({ a: 1 }, "toJSON", { value: toJSON }), Object.assign([2], { toJSON })];
    expect(Buffer.from(encode(value)).toString()).toBe('[{"a":1},[2]]');
    expect(roundTrip([value, 1n])).toEqual([[{ a: 1 }, [2]], 1n]);
    expect(jsonTextOf(value)).toBe('[{"a":1},[2]]');
  });

  test("only the viewed bytes are stored, and come back in memory of their own", () => {
    const view = roundTrip(new Uint16Array([1, 2, 3, 4]).subarray(1, 3));
    expect(view).toEqual(new Uint16Array([2, 3]));
    expect(view.buffer.byteLength).toBe(4);
  });
});

describe("what cannot be stored", () => {
  class User {}
  class Stack extends Array {}
  const cycle = { list: [] };
  cycle.list.push(cycle);

  test.each([
    [{ messages: [0, { sender: new User() }] }, "state.messages[1].sender is an instance of User, which cannot be"],
    [{ "a b": new Stack() }, 'state["a b"] is an instance of Stack'],
    [{ toJSON() {} }, "state.toJSON is a function"],
    [new Map([["k", Symbol()]]), 'state.get("k") is a symbol'],
    [new Map([[/x/, 1]]), "state.keys()[0] is an instance of RegExp"],
    [new Set([1, () => {}]), "state.values()[1] is a function"],
    [{ cycle }, "state.cycle.list[0] is a cycle back to state.cycle"],
    [[1n << 20_000n], "state[0] is a BigInt of more than 16384 bits"],
  ])("is named by its path (%#)", (value, message) => {
    for (const attempt of [encodeValue, checkValue]) {
      expect(() => attempt(value, "state", 200)).toThrow(ValueError);
      expect(() => attempt(value, "state", 200)).toThrow(message);
    }
  });

  test("nesting is allowed up to the limit", () => {
    expect(() => checkValue([{ a: new Date(0) }], "input", 2)).not.toThrow();
    expect(() => checkValue([{ a: [] }], "input", 2)).toThrow("input[0].a is over the limit limits.nesting (2)");
  });
});

describe("hostile bytes", () => {
  test("give a storable value or an error", () => {
    fc.assert(
      fc.property(damaged(anyValue.map(encode)), (bytes) => {
        let value: unknown;
        try {
          value = decodeValue(bytes);
        } catch (error) {
          return error instanceof Error;
        }
        checkValue(value, "value", 200);
        JSON.parse(toJsonText(bytes));
        return true;
      }),
      { seed: 3, numRuns: 1000 },
    );
  });

  test.each([
    ["nothing", Buffer.of()],
    ["a huge array header", Buffer.of(0xdd, 0x01, 0xff, 0xff, 0xff)],
    ["a length in place of bytes", Buffer.concat([tagged(["~Uint8Array"]), Buffer.of(0xce, 0x7f, 0, 0, 0)])],
    ["a length in place of items", tagged(["~set", { length: 1e9 }])],
    ["an unknown tag", Buffer.concat([tagged(["~constructor"]), Buffer.of(0xc4, 0)])],
    ["an endless BigInt", tagged(["~bigint", "9".repeat(10_000)])],
  ])("are refused: %s", (_, bytes) => {
    expect(() => decodeValue(bytes)).toThrow();
  });
});

describe("JSON for callers", () => {
  test("spells out what JSON lacks", () => {
    const value = [new Date(0), new Date(Number.NaN), new Map([[1n, new Set(["a"])]]), Buffer.from("hi"), undefined];
    expect(toJsonText(encode(value))).toBe('["1970-01-01T00:00:00.000Z",null,[["1",["a"]]],"aGk=",null]');
    expect(toJsonText(encode(undefined))).toBe("null");
  });

  test("is one value on one line, whatever the bytes", () => {
    expect(() => toJsonText(Buffer.from('1,"status":"completed"'))).toThrow();
    expect(toJsonText(Buffer.from("[1,\n\r2]"))).toBe("[1,2]");
  });
});
