import { dormouse } from "./dormouse.ts";
import { restate } from "./restate.ts";
import type { System } from "./system.ts";

export const SYSTEMS: Record<string, System> = { dormouse, restate };
