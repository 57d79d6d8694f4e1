import { partsOf } from "../../libs/protocol/address.ts";
import { DormouseError } from "../../libs/protocol/errors.ts";
import { FORMAT_VERSION } from "../../libs/protocol/subjects.ts";
import { digestOf } from "../../libs/protocol/task-key.ts";
import { PACK_BYTES, type PackOwner, type PackStore } from "../../libs/protocol/workspace.ts";
import { Allowance } from "../../libs/transfer/allowance.ts";
import { noteMoved } from "../../libs/transfer/garbage.ts";
import type { ObjectStorage } from "./object-storage.ts";
import { asBuffer, type Scripts } from "./scripts.ts";

const PACK_NAME = /^[A-Za-z0-9_-]{22}$/;
/** The bytes that calls in progress may hold. */
const MAX_BYTES_IN_FLIGHT = 64 * PACK_BYTES;

/** What the key of every object of one incarnation of a session starts with. */
export function sessionPrefix({ address, origin }: PackOwner): string {
  const { tenant, agent } = partsOf(address);
  return `v${FORMAT_VERSION}/${tenant}/sessions/${agent}/${digestOf(address)}/${origin}/`;
}

const isCount = (value: number): boolean => Number.isSafeInteger(value) && value >= 0;

function packKey(request: PackOwner & { pack: string }): string {
  if (PACK_NAME.test(request.pack) && isCount(request.origin)) return `${sessionPrefix(request)}packs/${request.pack}`;
  throw new DormouseError("invalid_request", "a pack's name is not a hash, or its origin is not a position");
}

/** Workspaces' bytes in object storage. */
export function packStore(scripts: Scripts, storage: ObjectStorage): PackStore {
  const allowance = new Allowance("state-store", MAX_BYTES_IN_FLIGHT);
  function move<Result>(bytes: number, transfer: () => Promise<Result>): Promise<Result> {
    noteMoved(bytes);
    return allowance.hold(bytes, transfer);
  }
  return {
    putPack: (request) => move(request.data.length, () => storage.put(packKey(request), asBuffer(request.data))),

    async readPack(request) {
      const { offset, length } = request;
      if (!isCount(offset) || !isCount(length) || length === 0 || offset + length > PACK_BYTES)
        throw new DormouseError("invalid_request", `no pack has ${length} bytes at ${offset}`);
      return move(length, () => storage.read(packKey(request), offset, length));
    },

    originOf: ({ address }) => scripts.onOwner("origin", address),
  };
}
