import { test } from "vitest";
import { bubblewrapOfOrdinaryUser } from "../../support/conformance/subjects.ts";
import { describeConformance } from "../../support/conformance/suite.ts";

if (process.geteuid() === 0) describeConformance(await bubblewrapOfOrdinaryUser());
else test.skip("the other tests of bubblewrap already run as an ordinary user");
