import type { Feature, Parts } from "../parts.ts";

export const startSkills = (_parts: Parts): Feature => ({ stop() {} });
