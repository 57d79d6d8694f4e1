import { expect, test } from "vitest";
import { afterDeploy, afterRollback, currentDeploy, DEPLOYS_KEPT, NO_DEPLOYS } from "./deploys.ts";

/** A word deploys that version, `<` rolls back, and `<a` rolls back to `a`. */
const historyOf = (steps) =>
  steps
    .split(" ")
    .reduce(
      (history, step, index) =>
        step.startsWith("<")
          ? afterRollback(history, `request ${index}`, step.slice(1) || undefined)
          : afterDeploy(history, { version: step, manifest: {}, deployedAt: index }),
      NO_DEPLOYS,
    );

const many = (count) => Array.from({ length: count }, (_, index) => `v${index}`).join(" ");

test.each([
  ["a b c < <", "a"],
  ["a b b <", "a"],
  ["a b bad < c <", "b"],
  ["a b bad < c < <", "a"],
  ["a b a < <", "a"],
  ["a b c <a <c <", "b"],
  [`${many(DEPLOYS_KEPT)} <v0 next <`, "v0"],
])("%s ends on %s", (steps, version) => expect(currentDeploy(historyOf(steps)).version).toBe(version));

test("the history is bounded, and a rollback past it says so", () => {
  expect(historyOf(many(50)).deploys).toHaveLength(DEPLOYS_KEPT);
  expect(() => historyOf(`${many(50)} <v0`)).toThrow(/no version "v0"/);
  expect(() => historyOf("a b a < < <")).toThrow(/no earlier version/);
});

test("a repeated rollback goes no further", () => {
  const once = afterRollback(historyOf("a b c"), "id", undefined);
  expect(afterRollback(once, "id", undefined)).toBe(once);
});
