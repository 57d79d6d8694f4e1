import { retrying, within } from "../../../libs/bus/retry.ts";
import type { PackStore } from "../../../libs/protocol/workspace.ts";
import type { Gateway } from "../gateway.ts";

/** Long enough for a second try after a call that a killed state-store never answered. */
const PATIENCE_MS = 10_000;

export const patientPacks = ({ packs }: Gateway): PackStore => retrying(packs, () => within(PATIENCE_MS));
