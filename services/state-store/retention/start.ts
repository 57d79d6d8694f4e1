import type { Feature, Parts } from "../parts.ts";

export const startRetention = (_parts: Parts): Feature => ({ stop() {} });
