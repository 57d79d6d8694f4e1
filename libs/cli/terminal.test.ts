import { expect, test } from "vitest";
import { formatLogLine } from "./dev-logs.ts";
import { neutralise } from "./terminal.ts";

test("escapes, lone carriage returns and reordering marks are shown, not obeyed", () => {
  expect(neutralise("\x1b[2J\x9b\r\u202e")).toBe("\\u001b[2J\\u009b\\u000d\\u202e");
});

test("ordinary text is unchanged", () => {
  expect(neutralise("a\tb\r\nمرحبا 👩‍👧\n")).toBe("a\tb\r\nمرحبا 👩‍👧\n");
});

test("JSON keeps its meaning", () => {
  const text = "\x1b\x7f\x9b\\\u202e";
  expect(JSON.parse(neutralise(JSON.stringify(text)))).toBe(text);
});

test("an agent's log cannot pass for a line of dev's own", () => {
  const line = JSON.stringify({ level: 30, source: "agent", agent: "a", session_id: "s", msg: "one\n[gateway] two" });
  expect(formatLogLine("pool-manager", line, true)).toBe("[a s] one\n    [gateway] two");
});
