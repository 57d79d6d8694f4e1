import { inject, test } from "vitest";
import { onEngine } from "../../support/conformance/subjects.ts";
import { describeConformance } from "../../support/conformance/suite.ts";

const engine = inject("engine");

if (engine) describeConformance(await onEngine("gvisor", engine));
else test.skip("gvisor needs an engine");
