import { taskKeysIn, uncompressed, unpackEntry } from "../../../libs/journal/packing.ts";
import { stampOf, type TaskKey } from "../../../libs/protocol/task-key.ts";
import { packSegment, SEGMENT_BYTES, type SegmentEntry, sizeOf, unpackSegment } from "../segments.ts";
import { type ObjectRef, type Root, type SealedVolume, type Segments, VOLUME_BYTES } from "./format.ts";

/** About what one takes in a volume. */
const KEY_BYTES = 40;
/** A smaller segment is packed again with what follows, or a session that sleeps after every turn would get one for each. */
const SMALL_SEGMENT_BYTES = SEGMENT_BYTES / 4;

type Volumes = Pick<Root, "sealed" | "open">;

interface Options {
  earlier: Volumes | undefined;
  /** No segment spans it, so a wake expands nothing that it does not need. */
  snapshotAt: number;
  /** The time of the session's last commit. */
  at: number;
  put(part: string, value: unknown): Promise<ObjectRef>;
}

/** Appends entries to an archive's volumes. It holds one volume at a time, and uploads each as it fills. */
export class VolumeWriter {
  readonly #options: Options;
  readonly #sealed: SealedVolume[];
  #segments: Segments;
  #keys: Map<TaskKey, number>;
  #pending: SegmentEntry[] = [];
  #pendingBytes = 0;

  constructor(options: Options) {
    const { sealed = [], open } = options.earlier ?? {};
    this.#options = options;
    this.#sealed = [...sealed];
    this.#segments = [...(open?.segments ?? [])];
    this.#keys = new Map(open?.keys);
    const last = this.#segments.at(-1);
    const entries = last && last[1].length < SMALL_SEGMENT_BYTES ? unpackSegment(last[1]) : [];
    if (entries.length === 0 || sizeOf(entries) >= SMALL_SEGMENT_BYTES) return;
    this.#segments.pop();
    [this.#pending, this.#pendingBytes] = [entries, sizeOf(entries)];
  }

  /** `segment` has just these entries, and is taken as it is if it is worth keeping. */
  async add(entries: SegmentEntry[], segment?: Uint8Array): Promise<void> {
    if (segment && sizeOf(entries) >= SMALL_SEGMENT_BYTES) {
      await this.#flush();
      return this.#append(entries, segment);
    }
    const { snapshotAt } = this.#options;
    for (const { end, packed: stored } of entries) {
      const packed = uncompressed(stored);
      const passesSnapshot = end > snapshotAt && (this.#pending.at(-1)?.end ?? end) <= snapshotAt;
      if (passesSnapshot || this.#pendingBytes + packed.length > SEGMENT_BYTES) await this.#flush();
      this.#pending.push({ end, packed });
      this.#pendingBytes += packed.length;
    }
  }

  async finish(): Promise<Volumes> {
    await this.#flush();
    return { sealed: this.#sealed, open: { segments: this.#segments, keys: [...this.#keys] } };
  }

  async #flush(): Promise<void> {
    const entries = this.#pending;
    [this.#pending, this.#pendingBytes] = [[], 0];
    if (entries.length > 0) await this.#append(entries, await packSegment(entries));
  }

  async #append(entries: SegmentEntry[], segment: Uint8Array): Promise<void> {
    for (const { end, packed } of entries) for (const key of taskKeysIn(unpackEntry(packed))) this.#keys.set(key, end);
    const { end } = entries.at(-1) as SegmentEntry;
    this.#segments.push([end, segment]);
    const bytes = this.#segments.reduce((sum, [, { length }]) => sum + length, this.#keys.size * KEY_BYTES);
    if (bytes >= VOLUME_BYTES) await this.#seal(end);
  }

  async #seal(end: number): Promise<void> {
    const { put, at } = this.#options;
    const [segments, keys] = await Promise.all([
      put(`volume-${end}`, this.#segments),
      put(`keys-${end}`, [...this.#keys]),
    ]);
    const stamps: [number, number] = [Number.MAX_SAFE_INTEGER, -1];
    for (const stamp of [...this.#keys.keys()].map(stampOf))
      [stamps[0], stamps[1]] = [Math.min(stamps[0], stamp), Math.max(stamps[1], stamp)];
    this.#sealed.push({ end, at, segments, keys, stamps });
    [this.#segments, this.#keys] = [[], new Map()];
  }
}
