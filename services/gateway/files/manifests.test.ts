import { expect, test, vi } from "vitest";
import { manifests } from "./manifests.ts";

test("a manifest is loaded once for each head", async () => {
  let head = 1;
  const open = vi.fn(async () => ({ image: { origin: head, head, entries: [] } }));
  const manifestOf = manifests({ describe: async () => ({ head, updatedAt: 0 }), open });
  await Promise.all([manifestOf("a"), manifestOf("a")]);
  await manifestOf("a");
  expect(open).toHaveBeenCalledTimes(1);
  head = 2;
  expect((await manifestOf("a")).origin).toBe(2);
});
