/** A session's objects: a stored format. Each is written once, and named after the mover that wrote it. */

import { randomText } from "../../../libs/protocol/random.ts";
import type { TaskKey } from "../../../libs/protocol/task-key.ts";
import type { PackOwner } from "../../../libs/protocol/workspace.ts";

/** As in stubs.lua: how long a task's key holds off a repeat, with an hour for clocks that differ. */
export const KEYS_KEPT_MS = 25 * 3600 * 1000;
/** A volume is sealed at this size. Until then it is part of the root, so a usual session is one object. */
export const VOLUME_BYTES = 512 * 1024;
/** A snapshot up to this size is part of the root. */
export const INLINE_SNAPSHOT_BYTES = 512 * 1024;

/** A stub has room for 8 characters. */
export const newMover = (): string => randomText(6, "base64url");

export type Segments = [end: number, segment: Uint8Array][];
/** Each task's key, and the end of the volume's last entry about it. */
export type Keys = [key: TaskKey, end: number][];

export interface ObjectRef {
  name: string;
  size: number;
}

export interface SealedVolume {
  /** The position of its last record. */
  end: number;
  /** None of its entries is later. */
  at: number;
  segments: ObjectRef;
  keys: ObjectRef;
  /** The least and the greatest among its keys. */
  stamps: [number, number];
}

export interface ArchivedSnapshot {
  position: number;
  size: number;
  /** If Redis had it as a blob. */
  id?: string;
  /** It needs no shrinking. */
  final?: true;
  /** Its bytes, or the mover whose objects are its chunks. */
  content: Uint8Array | string;
}

export interface Root {
  /** The volumes have the journal from the session's origin up to here. */
  head: number;
  sealed: SealedVolume[];
  open: { segments: Segments; keys: Keys };
  snapshot?: ArchivedSnapshot;
  /** The blobs that the records after the snapshot name, each with its count of chunks. */
  blobs: [id: string, chunks: number][];
  /** The last lock, and the latest stamp among the task keys. */
  epoch: number;
  node?: string;
  attempt?: number;
  newestStamp: number;
  madeAt: number;
  /** Objects that only the root before it named. */
  replaced: string[];
}

/** One incarnation's archive. A session that has only moved blobs has no root. */
export interface Place extends PackOwner {
  root?: ObjectRef;
}

export type PlaceReply = [origin: number, mover: Buffer | null, size: number];

/** What movers write, and tidying removes once no root names it. */
export const ARCHIVE_FOLDER = "archive/";

export const objectName = (mover: string, part: string): string => `${ARCHIVE_FOLDER}${mover}.${part}`;
export const moverOf = (name: string): string => name.slice(ARCHIVE_FOLDER.length, name.indexOf("."));
export const snapshotChunkName = (mover: string, index: number): string => objectName(mover, `snapshot-${index}`);
/** A blob's id is the same wherever it is, and its objects stay as long as the session. */
export const blobChunkName = (id: string, index: number): string => `blobs/${id}.${index}`;

export const placeOf = (address: string, [origin, mover, size]: PlaceReply): Place => ({
  address,
  origin,
  root: mover ? { name: objectName(mover.toString(), "root"), size } : undefined,
});
