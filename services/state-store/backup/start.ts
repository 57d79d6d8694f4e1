import type { Feature, Parts } from "../parts.ts";

export const startBackup = (_parts: Parts): Feature => ({ stop() {} });
