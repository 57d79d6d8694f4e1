/** The kinds of object that can be stored. */
export type Kind = "object" | "array" | "map" | "set" | "date" | "bytes";
export type Fields = Record<string, unknown>;
export type Bytes = ArrayBuffer | ArrayBufferView;

interface BytesType {
  name: string;
  over(buffer: ArrayBuffer): Bytes;
}

const VIEWS: { name: string; prototype: object; new (buffer: ArrayBuffer): ArrayBufferView }[] = [
  Uint8Array,
  Uint8ClampedArray,
  Int8Array,
  Uint16Array,
  Int16Array,
  Uint32Array,
  Int32Array,
  Float32Array,
  Float64Array,
  BigInt64Array,
  BigUint64Array,
  DataView,
];

const BYTES_BY_PROTOTYPE = new Map<object, BytesType>([
  [ArrayBuffer.prototype, { name: "ArrayBuffer", over: (buffer) => buffer }],
  [Buffer.prototype, { name: "Buffer", over: (buffer) => Buffer.from(buffer) }],
  ...VIEWS.map((View): [object, BytesType] => [
    View.prototype,
    { name: View.name, over: (buffer) => new View(buffer) },
  ]),
]);
const BYTES_BY_NAME = new Map([...BYTES_BY_PROTOTYPE.values()].map((type) => [type.name, type]));

/** The commonest kind, told quickly. */
export const isPlain = (value: unknown): value is Fields =>
  typeof value === "object" &&
  value !== null &&
  Object.getPrototypeOf(value) === Object.prototype &&
  !Array.isArray(value);

/** Goes by the exact prototype: a subclass of Map or Array would come back without its class. */
export function kindOf(value: unknown): Kind | undefined {
  if (typeof value !== "object" || value === null) return undefined;
  const prototype = Object.getPrototypeOf(value);
  if (Array.isArray(value)) return prototype === Array.prototype ? "array" : undefined;
  if (prototype === Object.prototype || prototype === null) return "object";
  if (prototype === Date.prototype) return "date";
  if (prototype === Map.prototype) return "map";
  if (prototype === Set.prototype) return "set";
  return BYTES_BY_PROTOTYPE.has(prototype) ? "bytes" : undefined;
}

export const bytesTypeOf = (value: Bytes): string | undefined =>
  BYTES_BY_PROTOTYPE.get(Object.getPrototypeOf(value))?.name;

/** A view of the same memory. */
export const bufferOf = (value: Bytes): Buffer =>
  ArrayBuffer.isView(value) ? Buffer.from(value.buffer, value.byteOffset, value.byteLength) : Buffer.from(value);

/** Copies `content` into memory of its own. */
export function makeBytes(typeName: string | undefined, content: Uint8Array): Bytes {
  const type = BYTES_BY_NAME.get(typeName ?? "");
  if (!type) throw new TypeError("The stored value holds an unknown type");
  return type.over(new Uint8Array(content).buffer);
}

/** Assigning to `__proto__` would change the prototype instead of making a field. */
export function setField(fields: Fields, key: string, value: unknown): void {
  if (key === "__proto__")
    Object.defineProperty(fields, key, { value, writable: true, enumerable: true, configurable: true });
  else fields[key] = value;
}

/** A collection as an array: a Set's members, or the `[key, value]` pairs of an object or Map. */
export function itemsOf(collection: unknown): unknown[] {
  if (Array.isArray(collection)) return collection;
  return kindOf(collection) === "object" ? Object.entries(collection as Fields) : [...(collection as Set<unknown>)];
}

/** The reverse of `itemsOf`. */
export function collectionOf(kind: "object" | "map" | "set", items: unknown[]): unknown {
  if (kind === "set") return new Set(items);
  const pairs = items as [string, unknown][];
  return kind === "map" ? new Map(pairs) : Object.fromEntries(pairs);
}
