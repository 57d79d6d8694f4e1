import { CHUNK_BYTES } from "../../../libs/protocol/payload.ts";
import type { SessionImage } from "../../../libs/protocol/store.ts";
import { stampOf, type TaskKey } from "../../../libs/protocol/task-key.ts";
import { entriesOf } from "../replies.ts";
import { asBuffer } from "../scripts.ts";
import { type SegmentEntry, unpackSegment } from "../segments.ts";
import {
  type ArchivedSnapshot,
  blobChunkName,
  type Keys,
  type Place,
  type Segments,
  snapshotChunkName,
} from "./format.ts";
import type { Objects } from "./objects.ts";

/** Reads one archive where it lies. */
export class ArchiveReader {
  readonly #objects: Objects;
  readonly #place: Place;
  #lastSegment: SegmentEntry[] = [];

  constructor(objects: Objects, place: Place) {
    this.#objects = objects;
    this.#place = place;
  }

  /** Some of the entries that hold records past `after`. */
  async entriesAfter(after: number, atLeastOne = true): Promise<Uint8Array[]> {
    const segment = await this.#segmentAfter(after);
    return segment ? entriesOf([[], asBuffer(segment)], after, atLeastOne) : [];
  }

  async entryAt(end: number): Promise<Uint8Array> {
    const known = this.#lastSegment.find((entry) => entry.end === end);
    if (known) return known.packed;
    const entries = unpackSegment((await this.#segmentAfter(end - 1)) as Uint8Array);
    this.#lastSegment = entries;
    return (entries.find((entry) => entry.end === end) as SegmentEntry).packed;
  }

  async image(): Promise<SessionImage> {
    const { origin } = this.#place;
    const { head, snapshot } = await this.#objects.root(this.#place);
    const entries = await this.entriesAfter(snapshot?.position ?? origin, false);
    if (!snapshot) return { origin, head, entries };
    const { id, size, content } = snapshot;
    return { origin, head, entries, snapshot: id ? { id, size } : (content as Uint8Array) };
  }

  /** The end of the latest entry about each of these tasks that the volumes up to `through` have. */
  async locate(keys: TaskKey[], through: number): Promise<Map<TaskKey, number>> {
    const { head, open, sealed } = await this.#objects.root(this.#place);
    const wanted = new Set(keys);
    const ends = new Map<TaskKey, number>();
    const search = (listed: Keys): void => {
      for (const [key, end] of listed) if (wanted.delete(key)) ends.set(key, end);
    };
    if (head <= through) search(open.keys);
    for (const volume of sealed.toReversed()) {
      const [least, greatest] = volume.stamps;
      const mayHave = (key: TaskKey): boolean => stampOf(key) >= least && stampOf(key) <= greatest;
      if (volume.end <= through && [...wanted].some(mayHave)) search(await this.#objects.get(this.#place, volume.keys));
    }
    return ends;
  }

  async chunk(id: string, index: number): Promise<Uint8Array | null> {
    const snapshot = this.#place.root && (await this.#objects.root(this.#place)).snapshot;
    if (snapshot?.id !== id) return this.#objects.findChunk(this.#place, blobChunkName(id, index));
    return index * CHUNK_BYTES < snapshot.size ? this.snapshotChunk(snapshot, index) : null;
  }

  async snapshotChunk({ content }: ArchivedSnapshot, index: number): Promise<Uint8Array> {
    if (typeof content === "string") return this.#objects.chunk(this.#place, snapshotChunkName(content, index));
    return content.subarray(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES);
  }

  async #segmentAfter(after: number): Promise<Uint8Array | undefined> {
    const { sealed, open } = await this.#objects.root(this.#place);
    const volume = sealed.find(({ end }) => end > after);
    const segments = volume ? await this.#objects.get<Segments>(this.#place, volume.segments) : open.segments;
    return segments.find(([end]) => end > after)?.[1];
  }
}
