import { overLimit } from "../protocol/limits.ts";
import { applyPatch } from "./apply.ts";
import { inspect, UNBOUNDED, ValueError } from "./check.ts";
import { clone } from "./clone.ts";
import { diff } from "./diff.ts";
import type { Patch } from "./patch.ts";
import { decodeValue, encodeWithin } from "./value.ts";

/** What loading one more part costs, whatever its size, as a number of bytes to parse. */
const PART_BYTES = 128;
/** Patches that cost less than this are never worth a new whole. */
const MIN_PATCH_BYTES = 16 * 1024;

interface StateLimits {
  stateBytes: number;
  nesting: number;
}

interface StateChange {
  /** The next part: a patch, or the whole value if the state was empty. */
  change: Uint8Array;
  /** The state after the change. It replaces all parts so far, `change` included. */
  whole?: Uint8Array;
}

/** The canonical copy of a session's state, which a sandbox keeps between turns. */
export class StoredState {
  private canonical: unknown;
  /** The size of the last whole; 0 while there is no state. */
  private wholeBytes = 0;
  /** What the patches since then add to a load. */
  private readonly patchCost = { bytes: 0 };
  /** The encoded state is no larger than this, since a patch holds all that it adds. */
  private maxBytes = 0;

  /** `parts` is one whole value and the patches after it, or nothing. They may be hostile. */
  static load(parts: Uint8Array[]): StoredState {
    const state = new StoredState();
    for (const part of parts) state.append(part);
    return state;
  }

  get isEmpty(): boolean {
    return this.wholeBytes === 0;
  }

  /** For reading only; a commit changes it in place. */
  get value(): unknown {
    return this.canonical;
  }

  /** A deep copy for a turn to change freely. */
  checkout(): unknown {
    return clone(this.canonical);
  }

  /** The part that a commit would give, were it made now. */
  preview(live: unknown, limits: StateLimits): Uint8Array | undefined {
    if (this.isEmpty) return encodeState(live, limits);
    const patch = this.patchTo(live, limits);
    return patch && encodeWithin(patch, "state", UNBOUNDED);
  }

  /** Makes `live` the state and returns what to store, if anything. After a ValueError the state is as it was. */
  commit(live: unknown, limits: StateLimits): StateChange | undefined {
    const change = this.preview(live, limits);
    if (!change) return undefined;
    if (this.isEmpty) {
      this.append(change);
      return { change };
    }
    const measured = this.maxBytes + change.length > limits.stateBytes ? encodeState(live, limits) : undefined;
    // Going through the bytes makes the canonical copy what a load gives, and shares nothing with `live`.
    this.append(change);
    if (measured) this.maxBytes = measured.length;
    if (this.patchCost.bytes <= Math.max(MIN_PATCH_BYTES, this.wholeBytes / 2)) return { change };
    const whole = encodeWithin(this.canonical, "state", UNBOUNDED);
    this.startFrom(whole);
    return { change, whole };
  }

  private patchTo(live: unknown, limits: StateLimits): Patch | undefined {
    try {
      return diff(this.canonical, live, limits);
    } catch (error) {
      // The diff keeps no paths; a walk from the root meets the fault again and names its place.
      if (error instanceof ValueError) inspect(live, "state", limits);
      throw error;
    }
  }

  private append(part: Uint8Array): void {
    const decoded = decodeValue(part);
    if (this.isEmpty) {
      this.canonical = decoded;
      this.startFrom(part);
      return;
    }
    this.canonical = applyPatch(this.canonical, decoded, this.patchCost);
    this.patchCost.bytes += part.length + PART_BYTES;
    this.maxBytes += part.length;
  }

  private startFrom(whole: Uint8Array): void {
    this.wholeBytes = whole.length;
    this.maxBytes = whole.length;
    this.patchCost.bytes = 0;
  }
}

function encodeState(live: unknown, limits: StateLimits): Uint8Array {
  const whole = encodeWithin(live, "state", limits);
  if (whole.length > limits.stateBytes)
    throw new ValueError(overLimit(`state (${whole.length})`, "stateBytes", limits.stateBytes));
  return whole;
}
