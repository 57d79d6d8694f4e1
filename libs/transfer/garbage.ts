import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

/** Twice what a transfer holds at once, so that few live copies are moved to the old generation. */
const BYTES_PER_COLLECTION = 4 * 1024 * 1024;

let collect: ((options: { type: "minor" }) => void) | undefined;
let moved = 0;

/**
 * A pack is copied several times on its way through a service. Left to itself, V8 lets tens of megabytes of dead
 * Buffers pile up, so the process swells and each copy pays for new pages.
 */
export function noteMoved(bytes: number): void {
  moved += bytes;
  if (moved < BYTES_PER_COLLECTION) return;
  moved = 0;
  if (!collect) {
    setFlagsFromString("--expose-gc");
    collect = runInNewContext("gc");
  }
  collect?.({ type: "minor" });
}
