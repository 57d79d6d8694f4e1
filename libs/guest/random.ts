import crypto from "node:crypto";
import { currentStrand } from "./current.ts";
import { real } from "./real.ts";

type Done<Value> = (error: null, value: Value) => void;
type Fillable = ArrayBuffer | ArrayBufferView;

const bytes = (length: number): Buffer => currentStrand()?.dice.bytes(length) ?? crypto.randomBytes(length);

/** Gives the value, or hands it to the callback that ends `args`, as Node's own functions do. */
function giveOrCall<Value>(value: Value, args: unknown[]): Value | undefined {
  const callback = args.at(-1);
  if (typeof callback !== "function") return value;
  process.nextTick(callback as Done<Value>, null, value);
  return undefined;
}

function fill<Target extends Fillable>(target: Target, offset = 0, size?: number): Target {
  const whole = ArrayBuffer.isView(target)
    ? new Uint8Array(target.buffer, target.byteOffset, target.byteLength)
    : new Uint8Array(target);
  const unit = (target as Partial<Uint8Array>).BYTES_PER_ELEMENT ?? 1;
  whole.set(bytes(size === undefined ? whole.length - offset * unit : size * unit), offset * unit);
  return target;
}

function randomUUID(): string {
  const random = bytes(16);
  random[6] = ((random[6] as number) & 0x0f) | 0x40;
  random[8] = ((random[8] as number) & 0x3f) | 0x80;
  return random.toString("hex").replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

function integer(min: number, max: number): number {
  // The real function refuses a bad range in its usual words.
  crypto.randomInt(min, max);
  const range = max - min;
  const unbiasedBelow = 2 ** 48 - (2 ** 48 % range);
  for (;;) {
    const candidate = bytes(6).readUIntBE(0, 6);
    if (candidate < unbiasedBelow) return min + (candidate % range);
  }
}

const numbersIn = (args: unknown[]): number[] => args.filter((arg) => typeof arg !== "function") as number[];

/** What agents get in place of these functions of `node:crypto`. */
export const cryptoRandomness = {
  randomUUID,
  randomBytes: (length: number, ...rest: unknown[]) => giveOrCall(bytes(length), rest),
  randomFillSync: fill,
  randomFill: (target: Fillable, ...rest: unknown[]) => giveOrCall(fill(target, ...numbersIn(rest)), rest),
  randomInt(...args: unknown[]): number | undefined {
    const [first = 0, second] = numbersIn(args);
    return giveOrCall(second === undefined ? integer(0, first) : integer(first, second), args);
  },
};

export function installRandomness(): void {
  Math.random = () => currentStrand()?.dice.float() ?? real.random();
  Object.assign(Object.getPrototypeOf(crypto.webcrypto), {
    randomUUID,
    getRandomValues: (target: ArrayBufferView) => fill(target),
  });
}
