import { overLimit } from "../protocol/limits.ts";
import { type Bytes, type Fields, kindOf } from "./kinds.ts";

/** A value cannot be stored; the message says where in it and why. */
export class ValueError extends Error {
  override name = "ValueError";
}

/** Printing a BigInt takes more than linear time, so its size is bounded. */
export const MAX_BIGINT_BITS = 16_384;
const BIGINT_BOUND = 1n << BigInt(MAX_BIGINT_BITS);
const MAX_PATH_CHARS = 300;

export interface Bounds {
  nesting: number;
  stateBytes?: number;
}

export interface Findings {
  /** It holds something that JSON cannot. */
  special: boolean;
  /** It has a `toJSON` that is not part of its data, which JSON.stringify would call. */
  hiddenToJson: boolean;
  /** No more than its encoded size, and for most values close to it. */
  weight: number;
}

/** Collects the path as it unwinds, so that a walk that succeeds builds none. */
class Fault {
  readonly trail: { parent: object; step: string }[] = [];
  readonly explain: (path: string, root: string) => string;

  constructor(explain: (path: string, root: string) => string) {
    this.explain = explain;
  }
}

const unstorable = (what: string): Fault => new Fault((path) => `${path} is ${what}, which cannot be stored`);

function through(error: unknown, parent: object, step: string): unknown {
  if (error instanceof Fault) error.trail.push({ parent, step });
  return error;
}

function keyStep(key: string): string {
  return /^[A-Za-z_$][\w$]*$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`;
}

function entryStep(key: unknown, index: number): string {
  if (typeof key === "string") return `.get(${JSON.stringify(key)})`;
  return typeof key === "number" ? `.get(${key})` : `.values()[${index}]`;
}

const shorten = (path: string): string => (path.length > MAX_PATH_CHARS ? `${path.slice(0, MAX_PATH_CHARS)}…` : path);

/** A cycle shows as a walk that ran into a bound, with one object twice on its trail. */
function describe(fault: Fault, root: string): string {
  const paths = new Map<object, string>();
  let path = root;
  for (const { parent, step } of fault.trail.reverse()) {
    const first = paths.get(parent);
    if (first !== undefined) return `${path} is a cycle back to ${first}, which cannot be stored`;
    paths.set(parent, path);
    path = shorten(path + step);
  }
  return fault.explain(path, root);
}

class Walk implements Findings {
  special = false;
  hiddenToJson = false;
  weight = 0;
  private readonly nesting: number;
  private readonly maxWeight: number;

  constructor({ nesting, stateBytes = Infinity }: Bounds) {
    this.nesting = nesting;
    this.maxWeight = stateBytes;
  }

  visit(value: unknown, depth: number): void {
    if (typeof value === "string") this.weight += value.length + 2;
    else if (typeof value === "object") {
      if (value !== null) this.visitObject(value, depth);
    } else if (typeof value === "number") {
      this.weight++;
      if (!Number.isFinite(value) || Object.is(value, -0)) this.special = true;
    } else if (typeof value === "function" || typeof value === "symbol") throw unstorable(`a ${typeof value}`);
    else if (typeof value !== "boolean") {
      this.special = true;
      if (value !== undefined && ((value as bigint) >= BIGINT_BOUND || (value as bigint) <= -BIGINT_BOUND))
        throw unstorable(`a BigInt of more than ${MAX_BIGINT_BITS} bits`);
    }
  }

  private visitObject(value: object, depth: number): void {
    const kind = kindOf(value);
    if (kind === undefined) throw unstorable(`an instance of ${value.constructor?.name || "an unnamed class"}`);
    if (kind !== "object" && kind !== "array") this.special = true;
    else if (typeof (value as Fields).toJSON === "function") this.hiddenToJson = true;

    if (kind === "bytes") this.weight += (value as Bytes).byteLength;
    if (kind === "bytes" || kind === "date") return;

    // Checked before the items are read: a sparse array or a much-shared object is huge only once written out.
    this.weight += kind === "array" ? (value as unknown[]).length + 1 : 2;
    if (this.weight > this.maxWeight) throw new Fault((_, root) => overLimit(root, "stateBytes", this.maxWeight));
    if (depth >= this.nesting) throw new Fault((path) => overLimit(`The nesting of ${path}`, "nesting", this.nesting));

    if (kind === "object") this.visitFields(value as Fields, depth + 1);
    else if (kind === "array") this.visitItems(value, value as unknown[], "", depth + 1);
    else if (kind === "set") this.visitItems(value, [...(value as Set<unknown>)], ".values()", depth + 1);
    else this.visitMap(value as Map<unknown, unknown>, depth + 1);
  }

  private visitFields(fields: Fields, depth: number): void {
    for (const key of Object.keys(fields)) {
      this.weight += key.length + 3;
      try {
        this.visit(fields[key], depth);
      } catch (error) {
        throw through(error, fields, keyStep(key));
      }
    }
  }

  private visitItems(parent: object, items: unknown[], accessor: string, depth: number): void {
    let index = 0;
    try {
      for (; index < items.length; index++) this.visit(items[index], depth);
    } catch (error) {
      throw through(error, parent, `${accessor}[${index}]`);
    }
  }

  private visitMap(map: Map<unknown, unknown>, depth: number): void {
    this.visitItems(map, [...map.keys()], ".keys()", depth);
    let index = 0;
    for (const [key, value] of map) {
      try {
        this.visit(value, depth);
      } catch (error) {
        throw through(error, map, entryStep(key, index));
      }
      index++;
    }
  }
}

/** Throws a ValueError unless `value`, which sits inside `depth` collections, can be stored. */
export function inspect(value: unknown, root: string, bounds: Bounds, depth = 0): Findings {
  const walk = new Walk(bounds);
  try {
    walk.visit(value, depth);
  } catch (error) {
    throw error instanceof Fault ? new ValueError(describe(error, root)) : error;
  }
  return walk;
}

/** For values that were checked before. */
export const UNBOUNDED: Bounds = { nesting: Infinity };
