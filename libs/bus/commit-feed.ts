import type { Address } from "../protocol/address.ts";
import { subjects } from "../protocol/subjects.ts";
import type { Bus, Unsubscribe } from "./bus.ts";

const RENEW_MS = 3000;
const LAPSE_MS = 3 * RENEW_MS;

/** Asks for a session's commits. Ask before reading its journal, so that none falls between the two. */
export function watchCommits(bus: Bus, address: Address, onCommit: (packed: Uint8Array) => void): Unsubscribe {
  const unsubscribe = bus.subscribe(subjects.commits(address), ({ data }) => onCommit(data));
  const ask = (): void => bus.send(subjects.watches, address);
  const renewal = setInterval(ask, RENEW_MS);
  ask();
  return () => {
    clearInterval(renewal);
    unsubscribe();
  };
}

/** Gives a function that announces a commit, if anybody is watching its session. */
export function announceCommits(bus: Bus): (address: Address, packed: Uint8Array) => void {
  let watched = new Set<Address>();
  let lapsing = new Set<Address>();
  /** Until every watcher has had time to ask, any session may be watched. */
  let knownFrom = performance.now() + LAPSE_MS / 2;
  bus.listen<Address>(subjects.watches, (address) => watched.add(address));
  bus.onConnectionChange(() => {
    knownFrom = performance.now() + LAPSE_MS / 2;
  });
  setInterval(() => {
    lapsing = watched;
    watched = new Set();
  }, LAPSE_MS).unref();
  return (address, packed) => {
    if (watched.has(address) || lapsing.has(address) || performance.now() < knownFrom)
      bus.publish(subjects.commits(address), packed);
  };
}
