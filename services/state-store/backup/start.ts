import { serve } from "../../../libs/bus/calls.ts";
import { BACKUP_SUBJECT } from "../../../libs/protocol/backup.ts";
import type { Feature, Parts } from "../parts.ts";
import { backupCalls } from "./calls.ts";

export function startBackup(parts: Parts): Feature {
  const server = serve(parts.bus, BACKUP_SUBJECT, backupCalls(parts), parts.log);
  return { stop: () => server.drain() };
}
