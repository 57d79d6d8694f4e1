import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { DEFAULT_LIMITS } from "../protocol/limits.ts";
import { StoredState } from "./stored-state.ts";
import { anyKey, anyValue, picture } from "./test-values.ts";
import { decodeValue, encodeValue, ValueError } from "./value.ts";

const encode = (value) => encodeValue(value, "state", 200);
const stateOf = (value) => StoredState.load([encode(value)]);
const range = (length, make) => Array.from({ length }, (_, index) => make(index));
const message = (id) => ({ role: id % 2 ? "user" : "assistant", content: `message ${id} `.padEnd(180, "lorem ") });
const noise = (length, max, seed) => fc.sample(fc.noBias(fc.nat(max)), { numRuns: length, seed });

/** Commits one change, checks that it loads back, and gives its size. */
function patchBytes(before, change) {
  const whole = encode(before);
  const state = StoredState.load([whole]);
  const draft = state.checkout();
  const live = change(draft) ?? draft;
  const patch = state.commit(live, DEFAULT_LIMITS)?.change;
  const loaded = StoredState.load(patch ? [whole, patch] : [whole]);
  expect(Buffer.compare(encode(loaded.value), encode(live))).toBe(0);
  return patch?.length ?? 0;
}

/** Changes `value` somewhere along `path`, in place where it can. */
function mutate(value, [pick, ...path], edit) {
  const { action, key, fresh } = edit;
  const splice = (items, item) => items.splice(edit.at % (items.length + 1), action % 3, ...(action < 3 ? [item] : []));
  if (typeof value === "string") return value.slice(0, edit.at % 200) + key + value.slice((edit.at % 200) + action);
  if (ArrayBuffer.isView(value)) return value.fill(action, edit.at % (value.length + 1));
  if (value instanceof Date) return value.setTime(edit.at) ? value : fresh;
  if (typeof value !== "object" || value === null || value instanceof ArrayBuffer) return fresh;
  const keyed = !Array.isArray(value) && !(value instanceof Set);
  const items = Array.isArray(value) ? value : Symbol.iterator in value ? [...value] : Object.entries(value);
  if (pick !== undefined && items.length > 0) {
    const [holder, slot] = keyed ? [items[pick % items.length], 1] : [items, pick % items.length];
    holder[slot] = mutate(holder[slot], path, edit);
  } else if (action === 3) items.reverse();
  else splice(items, keyed ? [key, fresh] : fresh);
  if (Array.isArray(value)) return value;
  return value instanceof Map ? new Map(items) : keyed ? Object.fromEntries(items) : new Set(items);
}

describe("commit and load", () => {
  test("the parts give the live value after any series of changes", () => {
    const edit = fc.record({ action: fc.nat(5), at: fc.nat(), key: anyKey, fresh: anyValue });
    const turn = fc.array(fc.tuple(fc.array(fc.nat(), { maxLength: 3 }), edit), { maxLength: 3 });
    fc.assert(
      fc.property(anyValue, fc.array(turn, { maxLength: 8 }), (initial, turns) => {
        const state = StoredState.load([]);
        const parts = [state.commit(initial, DEFAULT_LIMITS).change];
        for (const edits of turns) {
          const before = picture(state.value);
          let live = state.checkout();
          for (const [path, edit] of edits) live = mutate(live, path, { ...edit, fresh: stateOf(edit.fresh).value });
          expect(picture(state.value)).toBe(before);
          const result = state.commit(live, DEFAULT_LIMITS);
          expect(result === undefined).toBe(picture(live) === before);
          if (result) parts.push(result.change);
          expect(picture(state.value)).toBe(picture(live));
          expect(picture(StoredState.load(parts).value)).toBe(picture(live));
          expect(encode(live).length).toBeLessThanOrEqual(Buffer.concat(parts).length);
        }
      }),
      { seed: 1, numRuns: 400 },
    );
  });

  test("long repetitive sequences survive any splices", () => {
    const ids = fc.array(fc.nat(3), { maxLength: 700, size: "max" });
    const splices = fc.array(fc.tuple(fc.nat(700), fc.nat(30), fc.array(fc.nat(5))), { maxLength: 8 });
    const shapes = [
      (items) => items,
      (items) => items.map((id) => ({ id })),
      (items) => items.map((id) => ["a", "bc", "😀", "😁", "\ud83d", "\n"][id]).join(""),
      (items) => Uint16Array.from(items),
      (items) =>
        Object.fromEntries(items.map((id, at) => [`${id ? "k" : ""}${id}${items[at + 1]}${items[at + 2]}`, id])),
    ];
    fc.assert(
      fc.property(ids, splices, (before, edits) => {
        const after = edits.reduce((items, [at, count, added]) => items.toSpliced(at, count, ...added), before);
        for (const shape of shapes) patchBytes(shape(before), () => shape(after));
      }),
      { seed: 2, numRuns: 200 },
    );
  });

  test("no state differs from an undefined one", () => {
    const state = StoredState.load([]);
    expect(state.isEmpty).toBe(true);
    expect(StoredState.load([state.commit(undefined, DEFAULT_LIMITS).change]).isEmpty).toBe(false);
    expect(state.commit(undefined, DEFAULT_LIMITS)).toBeUndefined();
  });

  test("the state shares nothing with what was committed", () => {
    const state = stateOf({ list: [] });
    const added = { bytes: Uint8Array.of(1) };
    state.commit({ list: [added] }, DEFAULT_LIMITS);
    added.bytes[0] = 2;
    expect(state.value).toEqual({ list: [{ bytes: Uint8Array.of(1) }] });
  });
});

describe("a patch follows the change", () => {
  const history = range(5000, message);
  const slid = (count) => (list) => [...list, ...range(count, (id) => message(-id - 1))].slice(-list.length);
  const pairs = range(10_000, (id) => [`key${id}`, id]);
  const text = noise(40_000, 999, 1).join(" ");
  const edited = (all) => [all.slice(0, 9), all.slice(12, 70_000), all.slice(0, 5), all.slice(70_000, -50)];

  test.each([
    ["append", history, (list) => [...list, message(-1)], 260],
    ["window of 20", history.slice(0, 20), slid(1), 260],
    ["window of 5,000", history, slid(1), 260],
    ["window sliding by 100", history, slid(100), 22_000],
    ["window of one repeated message", range(5000, () => message(0)), slid(1), 260],
    ["window of two repeated messages", noise(5000, 1, 1).map(message), slid(2), 500],
    ["the same, sliding by 40", noise(5000, 1, 1).map(message), slid(40), 9000],
    ["window with the newest first", history, (list) => [message(-1), ...list.slice(0, -1)], 260],
    ["insert", history, (list) => list.toSpliced(2500, 0, message(-1)), 260],
    ["delete", history, (list) => list.toSpliced(2500, 700), 30],
    ["edit", history, (list) => list.with(2500, { ...list[2500], content: `${list[2500].content}!` }), 60],
    ["far-apart edits", history, (list) => list.toSpliced(4000, 1).with(2000, 0).toSpliced(9, 0, message(-1)), 300],
    ["every tenth edited", history, (list) => list.map((item, at) => (at % 10 ? item : { ...item, seen: 1 })), 16_000],
    [
      "insert before an edit",
      [{ id: 1, text }],
      ([item]) => [
        { id: 2, text: "" },
        { ...item, seen: 1 },
      ],
      80,
    ],
    ["rebuilt", history, (list) => list.map((item) => ({ ...item })), 0],
    ["key added", Object.fromEntries(pairs), (fields) => ({ ...fields, added: 1, 5: 1 }), 40],
    ["key added first", Object.fromEntries(pairs), (fields) => ({ added: 1, ...fields }), 40],
    ["key deleted", Object.fromEntries(pairs), (fields) => void delete fields.key500, 20],
    ["keys reordered", { history, count: 1 }, (fields) => ({ count: 1, history: fields.history }), 30],
    ["Map entry added and deleted", new Map(pairs), (map) => void map.set(1, 1).delete("key500"), 40],
    ["Map entry moved last", new Map(pairs), (map) => void (map.delete("key5") && map.set("key5", 5)), 30],
    ["Set member added and deleted", new Set(pairs.flat()), (set) => void set.add(-1).delete(500), 30],
    ["Set of objects", new Set(history), (set) => void set.add({ id: 1 }).delete([...set][9]), 50],
    ["string appended to", text, (all) => `${all}more`, 30],
    ["string edited", text, (all) => edited(all).join(""), 80],
    ["bytes appended to", Buffer.from(text), (all) => Buffer.concat([all, Buffer.of(1)]), 50],
    ["bytes edited", Buffer.from(text), (all) => Buffer.concat(edited(all)), 130],
  ])("%s", (_, before, change, maxBytes) => {
    expect(patchBytes(before, change)).toBeLessThanOrEqual(maxBytes);
  });
});

describe("wholes", () => {
  test.each([20, 500, Infinity])("bound both the parts to load and the bytes written (window of %d)", (window) => {
    const state = StoredState.load([]);
    let parts = [state.commit([], DEFAULT_LIMITS).change];
    let written = 0;
    for (let turn = 0; turn < 1000; turn++) {
      const { change, whole } = state.commit([...state.checkout(), message(turn)].slice(-window), DEFAULT_LIMITS);
      parts = whole ? [whole] : [...parts, change];
      written += change.length + (whole?.length ?? 0);
      expect(Buffer.concat(parts).length).toBeLessThan(1.5 * 215 * state.value.length + 17_000);
    }
    expect(StoredState.load(parts).value).toEqual(state.value);
    expect(written).toBeLessThan(1000 * 215 * 7);
  });

  test("follow a change that drops most of the state", () => {
    const { whole } = stateOf({ messages: range(1000, message) }).commit({ messages: [] }, DEFAULT_LIMITS);
    expect(decodeValue(whole)).toEqual({ messages: [] });
  });
});

describe("a refused commit", () => {
  const limits = { stateBytes: 2000, nesting: 4 };

  test.each([
    [(live) => live.list.push({ sender: new URL("http://a") }), "state.list[3].sender is an instance of URL"],
    [(live) => Object.setPrototypeOf(live.list[1], Error.prototype), "state.list[1] is an instance of Error"],
    [(live) => live.list.reverse().push(live), "state.list[3] is a cycle back to state"],
    [(live) => live.map.set(() => {}, 1), "state.map.keys()[1] is a function"],
    [(live) => live.map.set({}, [[[]]]), "limits.nesting (4)"],
    [(live) => live.list.push([[[]]]), "limits.nesting (4)"],
    [(live) => live.list.push("汉".repeat(500)), "limits.stateBytes (2000)"],
    [(live) => Object.assign(live.list, { 4000000000: 1 }), "limits.stateBytes (2000)"],
  ])("names the cause and leaves the state as it was (%#)", (spoil, cause) => {
    const before = { count: 0, list: range(3, message), map: new Map([[1, [[]]]]) };
    const state = stateOf(before);
    const live = state.checkout();
    live.count++;
    spoil(live);
    expect(() => state.commit(live, limits)).toThrow(ValueError);
    expect(() => state.commit(live, limits)).toThrow(cause);
    expect(state.value).toEqual(before);
  });

  test("goes by the state's size, not by the sum of its patches", () => {
    const state = stateOf(range(9, message));
    for (let turn = 9; turn < 50; turn++) state.commit([...state.checkout().slice(1), message(turn)], limits);
    expect(state.value.at(-1)).toEqual(message(49));
    expect(() => state.commit([...state.checkout(), message(0)], limits)).toThrow("limits.stateBytes");
  });
});

describe("hostile patches", () => {
  const whole = encode({ list: [1, {}], text: "abc", bytes: Uint8Array.of(1), map: new Map([["list", []]]) });
  const load = (patch) => StoredState.load([whole, encode(patch)]).value;
  const at = (key, patch) => [1, [key, patch]];

  test.each([
    ["through __proto__", at("__proto__", at("polluted", [0, 1]))],
    ["through constructor", at("constructor", at("prototype", at("polluted", [0, 1])))],
    ["through a key that is no string", at(["__proto__"], [0, {}])],
    ["an array's length", at("list", at("length", [0, 1e9]))],
    ["past the end", at("list", [2, [1e9, 0, [1]]])],
    ["backwards", at("text", [2, [3, -3, ""], [3, -3, ""]])],
    ["one key twice", [1, ["text", [2]], ["text", [2]]]],
    ["one item twice", at("list", [2, [1, [1]], [1, [1]]])],
    ["a length in place of bytes", at("bytes", [2, [0, 0, { length: 1e9 }]])],
  ])("are refused: %s", (_, patch) => {
    expect(() => load(patch)).toThrow("does not fit");
    expect({}.polluted).toBeUndefined();
  });

  test("give a small storable value or an error", () => {
    const word = fc.constantFrom(0, 1, 2, -1, 1e9, null, "list", "text", "bytes", "map", "__proto__", "length");
    const { patch } = fc.letrec((tie) => ({
      step: fc.oneof(fc.tuple(word), fc.tuple(word, tie("patch")), fc.tuple(word, word, tie("patch"))),
      patch: fc.oneof({ maxDepth: 3 }, fc.tuple(fc.constant(0), word), fc.tuple(fc.nat(2), tie("step"))),
    }));
    fc.assert(
      fc.property(patch, (hostile) => {
        let value: unknown;
        try {
          value = load(hostile);
        } catch (error) {
          return error instanceof TypeError;
        }
        return encode(value).length <= whole.length + encode(hostile).length;
      }),
      { seed: 3, numRuns: 3000 },
    );
  });
});
