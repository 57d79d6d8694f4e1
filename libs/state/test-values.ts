import { inspect } from "node:util";
import fc from "fast-check";

/** Shows what `toEqual` overlooks: the order of keys and members. */
export const picture = (value: unknown): string =>
  inspect(value, { depth: null, maxArrayLength: null, maxStringLength: null, breakLength: Infinity });

export const anyKey = fc.oneof(
  fc.constantFrom("__proto__", "constructor", "toJSON", "length", "0", "7", "-1", "4294967294", "4294967295", "\ud800"),
  fc.string({ maxLength: 2 }),
);

const leaf = fc.oneof(
  fc.constantFrom(undefined, null, true, 0, -0, Number.NaN, -Infinity, "\x7f", "\x7fdate", "\udc00😀", "汉字"),
  fc.double(),
  fc.bigInt(),
  fc.string(),
  fc.string({ unit: fc.constantFrom("a", "b", "😀"), minLength: 130, maxLength: 200 }),
  fc.date(),
  fc
    .tuple(fc.uint8Array(), fc.nat(3))
    .map(([bytes, type]) => [bytes, Buffer.from(bytes), bytes.slice().buffer, Float32Array.from(bytes)][type]),
);

export const anyValue: fc.Arbitrary<unknown> = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    leaf,
    fc.array(tie("value"), { maxLength: 6 }),
    fc.array(fc.tuple(anyKey, tie("value")), { maxLength: 5 }).map(Object.fromEntries),
    fc.array(fc.tuple(fc.oneof(anyKey, tie("value")), tie("value")), { maxLength: 3 }).map((pairs) => new Map(pairs)),
    fc.array(tie("value"), { maxLength: 3 }).map((members) => new Set(members)),
  ),
})).value;

/** The same bytes with a few of them overwritten. */
export const damaged = (source: fc.Arbitrary<Uint8Array>): fc.Arbitrary<Uint8Array> =>
  fc.tuple(source, fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 3 })).map(([bytes, hits]) => {
    const copy = Uint8Array.from(bytes);
    for (const [at, byte] of hits) copy[at % copy.length] = byte;
    return copy;
  });
