import { retrying, within } from "../../../libs/bus/retry.ts";
import { BACKUP_SUBJECT, type BackupApi } from "../../../libs/protocol/backup.ts";
import type { StoreApi } from "../../../libs/protocol/store.ts";
import { subjects } from "../../../libs/protocol/subjects.ts";
import type { Gateway } from "../gateway.ts";

/** These calls come many at a time, and may reach object storage. */
const CALL_MS = 8000;
/** Starting again costs more than waiting out a restart. */
const PATIENCE_MS = 30_000;

export interface BackupContext extends Gateway {
  backup: BackupApi;
}

export function withBackupCalls(gateway: Gateway): BackupContext {
  const patient = <Api extends object>(subject: string): Api =>
    retrying(gateway.calls.to<Api>(subject, "state-store", CALL_MS), () => {
      const hasTime = within(PATIENCE_MS);
      return () => hasTime() && !gateway.stopping.aborted;
    });
  return { ...gateway, store: patient<StoreApi>(subjects.store), backup: patient<BackupApi>(BACKUP_SUBJECT) };
}
