import { type Fields, setField } from "./kinds.ts";

/** What objects, Maps and Sets have in common. A Set's members are its keys, each with the value 0. */
export interface Keyed {
  keys(): unknown[];
  has(key: unknown): boolean;
  get(key: unknown): unknown;
  set(key: unknown, value: unknown): void;
  delete(key: unknown): void;
}

export function keyedOf(kind: "object" | "map" | "set", collection: unknown): Keyed {
  if (kind === "object") return new KeyedFields(collection as Fields);
  const map = collection as Map<unknown, unknown>;
  return {
    keys: () => [...map.keys()],
    has: (key) => map.has(key),
    get: (key) => (kind === "map" ? map.get(key) : 0),
    set: (key, value) => (kind === "map" ? map.set(key, value) : (collection as Set<unknown>).add(key)),
    delete: (key) => map.delete(key),
  };
}

class KeyedFields implements Keyed {
  private readonly fields: Fields;

  constructor(fields: Fields) {
    this.fields = fields;
  }

  keys(): string[] {
    return Object.keys(this.fields);
  }

  has(key: string): boolean {
    return Object.prototype.propertyIsEnumerable.call(this.fields, key);
  }

  /** Only for a key that it has: any other might be inherited. */
  get(key: string): unknown {
    return this.fields[key];
  }

  set(key: string, value: unknown): void {
    setField(this.fields, key, value);
  }

  delete(key: string): void {
    delete this.fields[key];
  }
}
