import { describe } from "vitest";
import { confinementCases } from "./confinement.ts";
import { useSandboxes } from "./harness.ts";
import { lifeCases } from "./life.ts";
import { limitCases } from "./limits.ts";
import { toolCases } from "./tools.ts";

/** What every driver must do. */
export function describeConformance(subject, kinds = ["agent", "code"]) {
  describe.each(kinds)(`${subject.name}'s %s sandbox`, (kind) => {
    const harness = useSandboxes(subject, kind);
    confinementCases(harness);
    limitCases(harness);
    lifeCases(harness);
    if (kind === "code") toolCases(harness);
  });
}
