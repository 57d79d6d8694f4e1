import type { BusyPolicy, TaskStatus } from "./api.ts";

export const BUSY_POLICIES = ["queue", "reject", "interrupt"] as const satisfies BusyPolicy[];

export const hasEnded = ({ status }: { status: TaskStatus }): boolean =>
  status === "completed" || status === "failed" || status === "cancelled";
