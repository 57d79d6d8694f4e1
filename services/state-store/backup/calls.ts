import { setTimeout as sleep } from "node:timers/promises";
import { within } from "../../../libs/bus/retry.ts";
import { partsOf } from "../../../libs/protocol/address.ts";
import type { Arrival, BackupApi, Occupied } from "../../../libs/protocol/backup.ts";
import { DormouseError, errorOf } from "../../../libs/protocol/errors.ts";
import { isBlob } from "../../../libs/protocol/payload.ts";
import { STORE_FULL } from "../../../libs/session/inbox.ts";
import type { Parts } from "../parts.ts";
import { asBuffer } from "../scripts.ts";
import { Router } from "../skills/router.ts";

type Reply = [outcome: Buffer, ...details: (Buffer | number)[]];

const LOCK_PATIENCE_MS = 2000;
const RECHECK_MS = 50;

/** What the keys of one try start with, after the partition's prefix. */
const stagingOf = (address: string, token: string): string => `staged:${address}:${token}:`;

function occupantOf([outcome, createdAt]: Reply): Occupied | null {
  if (String(outcome) === "exists") return { createdAt: Number(String(createdAt)) };
  if (String(outcome) === "ok") return null;
  if (String(outcome) === "lost") throw new DormouseError("not_found", "Redis has lost part of what was staged");
  throw new DormouseError("already_exists", "a task for a session with this id arrived during the import");
}

/** A late repeat of a deleted task takes the lock for a moment, only to be refused. */
async function pastLocks(run: () => Promise<Reply>): Promise<Reply> {
  for (const hasTime = within(LOCK_PATIENCE_MS); ; await sleep(RECHECK_MS)) {
    const reply = await run();
    if (String(reply[0]) !== "held" || !hasTime()) return reply;
  }
}

/** Lua gets numbers as text, since it would print large ones with an exponent. */
function argumentsOf(sessionId: string, { snapshot, ...arrival }: Arrival): (string | Buffer)[] {
  const fields = {
    ...arrival,
    snapshot: snapshot && { position: snapshot.position, ...(isBlob(snapshot.data) && snapshot.data) },
  };
  const json = JSON.stringify(fields, (_, value) => (typeof value === "number" ? String(value) : value));
  return [json, sessionId, snapshot && !isBlob(snapshot.data) ? asBuffer(snapshot.data) : ""];
}

export function backupCalls(parts: Parts): BackupApi {
  const { scripts, isFull, store } = parts;
  const router = new Router(parts, scripts, isFull, () => store);
  return {
    async scanOutbox({ partition, prefix, cursor }) {
      const [now, next, items] = await scripts.onPartition<[number, Buffer, Buffer[]]>(
        "export-outbox",
        partition,
        prefix,
        cursor,
      );
      return { now, cursor: String(next), items: items.map(String) };
    },

    isInOutbox: async ({ address, end }) => (await scripts.onOwner("export-pending", address, end)) === 1,

    routeOf: async ({ tenant, key }) => (await router.peek(tenant, key))?.address ?? null,

    async beginImport({ address, origin }) {
      for (;;) {
        const reply = await pastLocks(() => scripts.onOwner("import-begin", address, origin));
        if (String(reply[0]) !== "again") return occupantOf(reply) ?? { origin: reply[1] as number };
      }
    },

    async stage({ address, token, entries, blobs, arrival }) {
      if (isFull()) throw errorOf(STORE_FULL);
      const list = entries.map(({ end, packed, keys, undelivered }) => [String(end), packed.length, keys, undelivered]);
      const batch = [JSON.stringify([list, blobs]), Buffer.concat(entries.map(({ packed }) => packed))];
      const last = arrival ? argumentsOf(partsOf(address).sessionId, arrival) : [];
      const staging = stagingOf(address, token);
      return occupantOf(await pastLocks(() => scripts.onOwner("import-stage", address, staging, ...batch, ...last)));
    },

    dropStaged: ({ address, token }) => scripts.onOwner("import-drop", address, stagingOf(address, token)),

    release: ({ partition, tenant, exportId }) => scripts.onPartition("import-release", partition, tenant, exportId),
  };
}
