/** An export file is a tar of small members. Each one's name has the format's version, its kind and a checksum. */

import { createHash } from "node:crypto";
import { DormouseError } from "../protocol/errors.ts";
import { readTar } from "../transfer/tar-reader.ts";
import { type TarMember, writeTar } from "../transfer/tar-writer.ts";

const FORMAT = 1;
const MEMBER_NAME = /^dormouse-(\d{1,9})\/(.*)$/;
const MAX_MEMBER_BYTES = 2 * 1024 * 1024;
const CHECKSUM_LENGTH = 32;

/** `body` is MessagePack. */
export interface RawMember {
  kind: string;
  body: Uint8Array;
}

export const badFile = (problem: string): DormouseError => new DormouseError("invalid_request", `the file ${problem}`);

/** Each covers the one before, so a member that is missing or out of place shows too. */
const checksumOf = (previous: string, { kind, body }: RawMember): string =>
  createHash("sha256").update(`${previous} ${kind} `).update(body).digest("hex").slice(0, CHECKSUM_LENGTH);

export function writeMembers(members: Iterable<RawMember> | AsyncIterable<RawMember>): AsyncGenerator<Uint8Array> {
  async function* contentOf(body: Uint8Array): AsyncGenerator<Uint8Array> {
    yield body;
  }
  async function* named(): AsyncGenerator<TarMember> {
    let checksum = "";
    for await (const member of members) {
      checksum = checksumOf(checksum, member);
      const { kind, body } = member;
      const path = `dormouse-${FORMAT}/${kind}.${checksum}`;
      yield { kind: "file", path, mode: 0o600, mtime: Date.now(), size: body.length, content: contentOf(body) };
    }
  }
  return writeTar(named());
}

/** Gives each member once it has passed its checksum, and throws unless the file runs from a `start` to an `end`. */
export async function* readMembers(source: AsyncIterable<Uint8Array>): AsyncGenerator<RawMember> {
  let checksum = "";
  let count = 0;
  let ended = false;
  const damaged = (): DormouseError => badFile(`is damaged: its member ${count} fails its checksum`);
  for await (const member of readTar(source)) {
    const [, format, name = ""] = MEMBER_NAME.exec(member.path) ?? [];
    if (Number(format) > FORMAT)
      throw badFile(`has format ${format}, which a newer release wrote: this one reads format ${FORMAT}`);
    const [kind = "", expected] = name.split(".");
    if (++count === 1 && kind !== "start") throw badFile("is not a Dormouse export");
    if (ended) throw badFile("goes on after its end");
    if (member.kind !== "file" || member.size > MAX_MEMBER_BYTES) throw damaged();
    const parts: Uint8Array[] = [];
    for await (const part of member.content) parts.push(part);
    const raw = { kind, body: Buffer.concat(parts) };
    checksum = checksumOf(checksum, raw);
    if (checksum !== expected) throw damaged();
    ended = kind === "end";
    yield raw;
  }
  if (!ended) throw badFile(count === 0 ? "is empty" : "is cut short: it has no end");
}
