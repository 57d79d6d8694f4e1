import { expect, test } from "vitest";
import { SecretBox } from "./secret-box.ts";

const box = new SecretBox("a".repeat(32));
const sealed = box.seal("acme", "KEY", "the välue");
const problem = (text) => ({ name: expect.any(String), problem: expect.stringContaining(text) });

test("a secret opens only as its own tenant's and name's, and only whole", () => {
  expect(box.open("acme", "KEY", sealed)).toEqual({ name: "KEY", value: "the välue" });
  expect(box.open("other", "KEY", sealed)).toEqual(problem("damaged"));
  expect(box.open("acme", "OTHER", sealed)).toEqual(problem("damaged"));
  expect(box.open("acme", "KEY", sealed.subarray(0, -1))).toEqual(problem("damaged"));
  expect(box.seal("acme", "KEY", "the välue")).not.toEqual(sealed);
});

test("a changed key is named as the cause", () => {
  expect(new SecretBox("b".repeat(32)).open("acme", "KEY", sealed)).toEqual(problem("another secretsKey"));
});
