/** A session as it was at an earlier point, for forks and rewinds. */

import type { Address } from "../protocol/address.ts";
import { DormouseError } from "../protocol/errors.ts";
import type { Memento, StoredRecord } from "../protocol/records.ts";
import type { SessionImage } from "../protocol/store.ts";
import type { TaskKey } from "../protocol/task-key.ts";
import type { FileTree } from "../session/file-tree.ts";
import type { Fold } from "../session/fold.ts";
import { UNBOUNDED } from "../state/check.ts";
import { StoredState } from "../state/stored-state.ts";
import { encodeWithin } from "../state/value.ts";
import { loadFold, recordsOf, type SessionStore } from "./load.ts";

/** Differences are merged as they are read, so that a long journal needs no more memory than its state. */
const UNMERGED_BYTES = 4 * 1024 * 1024;

/** `latest` is the last point between two turns. */
export type Point = { after: TaskKey } | { before: TaskKey } | { checkpoint: string } | "latest";

export interface Past {
  position: number;
  memento: Memento;
  tree: FileTree;
}

const merged = (parts: readonly Uint8Array[]): Uint8Array[] =>
  parts.length < 2 ? [...parts] : [encodeWithin(StoredState.load([...parts]).value, "state", UNBOUNDED)];

/** Gives a function that is shown each record in order, and gives the point's position as far as it can tell yet. */
function finderOf(point: Point): (record: StoredRecord, position: number) => number | undefined {
  let found: number | undefined;
  let turn: { key: TaskKey; from: number } | undefined;
  /** The last position before the next turn and the files that its task brings. */
  let lastRest: number | undefined;
  let marks: number[] = [];
  return (record, position) => {
    lastRest ??= position - 1;
    if (record.type === "started") turn = { key: record.key, from: lastRest };
    const task = record.type === "ended" ? record.key : undefined;
    const endsRun = task !== undefined && (!turn || turn.key === task);
    if (point === "latest") found = turn && !endsRun ? turn.from : position;
    else if ("checkpoint" in point) {
      if (record.type === "marked" && record.label === point.checkpoint) marks.push(position);
      // A cut response that is fetched anew voids what the turn said since.
      if (record.type === "restarted") marks = marks.filter((mark) => mark < record.from);
      found = marks.at(-1);
    } else if ("before" in point) {
      if (record.type === "started" ? record.key === point.before : endsRun && !turn && task === point.before)
        found = lastRest;
    } else if (task === point.after || (found === TAKEN && endsRun)) found = endsRun ? position : TAKEN;
    if (endsRun) turn = undefined;
    const isCheckpoint = record.type === "filed" && record.collectedFor !== undefined;
    if (endsRun || (!turn && isCheckpoint)) lastRest = position;
    return found === TAKEN ? undefined : found;
  };
}

/** A task that ends during another's turn has no state of its own, so it stands for that turn's end. */
const TAKEN = -1;

async function locate(store: SessionStore, address: Address, image: SessionImage, point: Point): Promise<number> {
  const find = finderOf(point);
  let found: number | undefined;
  for await (const page of recordsOf(store, address, image.origin, image.head)) {
    for (const [position, record] of page) found = find(record, position);
    if (found !== undefined && point !== "latest" && !("checkpoint" in point)) break;
  }
  if (found !== undefined) return found;
  throw new DormouseError(
    "not_found",
    point !== "latest" && "checkpoint" in point
      ? `the session has no checkpoint ${JSON.stringify(point.checkpoint)}`
      : "the session has no such turn: the task is another session's, or has not run",
  );
}

function pastOf(fold: Fold): Past {
  const { turn, position, workspace } = fold;
  const { data, stateVersion = fold.stateVersion } = turn?.mark ?? {};
  const [state] = merged(data ? [...fold.state, data] : fold.state);
  return { position, tree: workspace.tree, memento: { state, stateVersion, restarts: [...workspace.restarts] } };
}

/** It reads the journal from its start, except for the present of a session that is between turns. */
export async function pastAt(store: SessionStore, address: Address, image: SessionImage, point: Point): Promise<Past> {
  if (point === "latest") {
    const present = await loadFold(store, address, image);
    if (!present.turn) return pastOf(present);
  }
  const head = await locate(store, address, image, point);
  let mergedBytes = 0;
  const fold = await loadFold(store, address, { origin: image.origin, head, entries: [] }, (partial) => {
    partial.workspace.takeSnapshot();
    if (partial.stateBytes < 2 * mergedBytes + UNMERGED_BYTES) return;
    partial.compactState(merged(partial.state)[0] as Uint8Array);
    mergedBytes = partial.stateBytes;
  });
  return pastOf(fold);
}
