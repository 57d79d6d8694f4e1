import { chunkCountOf } from "../../../libs/protocol/payload.ts";
import { asBuffer, type Scripts } from "../scripts.ts";
import { ArchiveReader } from "./archive-reader.ts";
import {
  blobChunkName,
  KEYS_KEPT_MS,
  type Keys,
  moverOf,
  newMover,
  type ObjectRef,
  type Place,
  type Root,
  type Segments,
} from "./format.ts";
import type { Objects } from "./objects.ts";

/** Redis does nothing else while a script runs. */
const MAX_PART_BYTES = 1024 * 1024;
const MAX_PART_STEPS = 1000;
const CHUNKS_AT_ONCE = 4;

type Value = string | number | Buffer;
/** As restore.lua takes them. */
type Step = [name: string, first?: Value, second?: Value, third?: Value];

/** The volumes that were sealed too long ago for their keys to hold off a repeat come first. */
function ageOfKeys({ sealed }: Root): { forgotten: number; forgetAt: number | undefined } {
  const firstRecent = sealed.find(({ at }) => at + KEYS_KEPT_MS > Date.now());
  const lastOld = sealed.findLast(({ end }) => end < (firstRecent?.end ?? Infinity));
  return { forgotten: lastOld?.end ?? 0, forgetAt: firstRecent && firstRecent.at + KEYS_KEPT_MS };
}

/** What tells a repeated task or a late lock from a new one. */
async function* keySteps(objects: Objects, place: Place, root: Root): AsyncGenerator<Step[]> {
  const { forgotten, forgetAt } = ageOfKeys(root);
  const stepsOf = (keys: Keys): Step[] => keys.map(([key, end]) => ["task", key, end]);
  for (const { end, keys } of root.sealed) if (end > forgotten) yield stepsOf(await objects.get<Keys>(place, keys));
  yield [...stepsOf(root.open.keys), ["newest", root.newestStamp]];
  if (forgotten > 0) yield [["meta", "forgotten", forgotten]];
  if (forgetAt) yield [["meta", "forgetAt", forgetAt]];
  if (root.node !== undefined) {
    yield [
      ["meta", "node", root.node],
      ["meta", "attempt", root.attempt],
    ];
  }
}

async function* chunkSteps(id: string, count: number, read: (index: number) => Promise<Uint8Array>) {
  for (let first = 0; first < count; first += CHUNKS_AT_ONCE) {
    const indexes = Array.from({ length: Math.min(CHUNKS_AT_ONCE, count - first) }, (_, offset) => first + offset);
    yield await Promise.all(
      indexes.map(async (index): Promise<Step> => ["chunk", id, index, asBuffer(await read(index))]),
    );
  }
}

async function* snapshotSteps(objects: Objects, place: Place, { snapshot }: Root): AsyncGenerator<Step[]> {
  if (!snapshot) return;
  const { id, size, content, position, final } = snapshot;
  const reader = new ArchiveReader(objects, place);
  if (id) {
    yield* chunkSteps(id, chunkCountOf(size), (index) => reader.snapshotChunk(snapshot, index));
    yield [
      ["snapshot", "id", id],
      ["snapshot", "size", size],
    ];
  } else yield [["snapshot", "data", asBuffer(content as Uint8Array)]];
  yield [["meta", "snapshotAt", position]];
  if (final) yield [["snapshot", "final", 1]];
}

/** The segments that have records past the snapshot, and their blobs. */
async function* tailSteps(objects: Objects, place: Place, root: Root): AsyncGenerator<Step[]> {
  const from = root.snapshot?.position ?? place.origin;
  let moved = root.sealed.findLast(({ end }) => end <= from)?.end ?? place.origin;
  const stepsOf = (segments: Segments): Step[] => {
    moved = segments.findLast(([end]) => end <= from)?.[0] ?? moved;
    return segments.filter(([end]) => end > from).map(([end, segment]) => ["segment", end, asBuffer(segment)]);
  };
  for (const { end, segments } of root.sealed) if (end > from) yield stepsOf(await objects.get(place, segments));
  yield [...stepsOf(root.open.segments), ["meta", "moved", moved]];
  for (const [id, count] of root.blobs)
    yield* chunkSteps(id, count, (index) => objects.chunk(place, blobChunkName(id, index)));
}

async function* sessionSteps(objects: Objects, place: Place, root: Root): AsyncGenerator<Step[]> {
  yield* keySteps(objects, place, root);
  yield* snapshotSteps(objects, place, root);
  yield* tailSteps(objects, place, root);
  yield [["done"]];
}

/** Gives the restorer, or null if the session is no longer archived at that place. */
async function write(scripts: Scripts, place: Place, source: AsyncIterable<Step[]>): Promise<string | null> {
  let restorer = "";
  let [values, bytes]: [Value[], number] = [[], 0];
  const send = async (): Promise<boolean> => {
    const mover = moverOf((place.root as ObjectRef).name);
    const reply = await scripts.onOwner<Buffer | null>(
      "restore",
      place.address,
      mover,
      newMover(),
      restorer,
      ...values,
    );
    [restorer, values, bytes] = [String(reply), [], 0];
    return reply !== null;
  };
  for await (const steps of source) {
    for (const [name, first = "", second = "", third = ""] of steps) {
      if ((bytes >= MAX_PART_BYTES || values.length >= 4 * MAX_PART_STEPS) && !(await send())) return null;
      values.push(name, first, second, third);
      for (const value of [second, third]) if (Buffer.isBuffer(value)) bytes += value.length;
    }
  }
  return (await send()) ? restorer : null;
}

/** Brings back what a wake needs. Gives whether it was this call that did. */
export const restoreSession = async (scripts: Scripts, objects: Objects, place: Place): Promise<boolean> =>
  (await write(scripts, place, sessionSteps(objects, place, await objects.root(place)))) !== null;

/** Brings back only the task keys that can still hold off a repeat, and gives the restorer. */
export const restoreKeys = async (scripts: Scripts, objects: Objects, place: Place): Promise<string | null> =>
  write(scripts, place, keySteps(objects, place, await objects.root(place)));

/** For an archive that is past reading: gives a restorer that has brought nothing back. */
export const restoreNothing = (scripts: Scripts, place: Place): Promise<string | null> =>
  write(scripts, place, (async function* () {})());
