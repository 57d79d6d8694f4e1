import { z } from "zod";
import { decode, encode } from "../protocol/codec.ts";
import { DormouseError } from "../protocol/errors.ts";
import { isFilePath } from "../protocol/file-path.ts";
import { piece } from "../protocol/schemas.ts";
import { assertCompleteMessagePack } from "../protocol/untrusted.ts";
import { type FileChange, MAX_PATH_BYTES, PACK_BYTES, type Parcel, type Piece } from "../protocol/workspace.ts";
import { type Packs, type PackWriter, readWhole } from "./packs.ts";

const mode = z.int().min(0).max(0o7777);
const isWellCut = (pieces: Piece[]): boolean => pieces.slice(0, -1).every(([, size]) => size === PACK_BYTES);

export const fileChanges: z.ZodType<FileChange[]> = z.array(
  z.tuple([
    z.string().refine(isFilePath),
    z
      .discriminatedUnion("kind", [
        z.object({ kind: z.literal("file"), mode, mtime: z.int(), pieces: z.array(piece).refine(isWellCut) }),
        z.object({ kind: z.literal("folder"), mode }),
        z.object({
          kind: z.literal("link"),
          target: z.string().regex(new RegExp(`^[\\x01-\\xff]{1,${MAX_PATH_BYTES}}$`)),
        }),
      ])
      .nullable(),
  ]),
);

/** Wraps changes whose bytes the writer has taken, or that lie among the same packs already. Resolves once all is durable. */
export async function wrapParcel(writer: PackWriter, origin: number, changes: FileChange[]): Promise<Parcel> {
  await writer.finish();
  const list = await writer.addFile([encode(changes)]);
  await writer.finish();
  return { origin, list };
}

/** The list is checked, since a sandbox can name any of its session's files as one. */
export async function openParcel(packs: Packs, { list }: Parcel): Promise<FileChange[]> {
  const bytes = await readWhole(packs, list);
  try {
    assertCompleteMessagePack(bytes);
    return fileChanges.parse(decode(bytes));
  } catch (cause) {
    throw new DormouseError("invalid_request", "the list of files is malformed", { cause });
  }
}
