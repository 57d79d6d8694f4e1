import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { startTimeOf } from "../sandbox/bubblewrap/processes.ts";
import { Child } from "./child.ts";

const PATIENCE = { timeout: 20_000 };

async function startShell(script, ...args) {
  const child = new Child({
    name: "example",
    command: "sh",
    args: ["-c", script, "sh", ...args],
    env: { WORD: "a b" },
  });
  onTestFinished(() => child.stop(0));
  child.start();
  await expect.poll(() => child.output, PATIENCE).not.toBe("");
  return child;
}

test("has the program's own pid, passes text untouched, and starts again after a kill", async () => {
  const child = await startShell('echo "$$ $WORD $1"; exec sleep 100', `"it's" $HOME`);
  expect(child.output).toBe(`${child.pid} a b "it's" $HOME`);
  expect(() => child.start()).toThrow("already running");
  child.kill("SIGKILL");
  expect(await child.exited).toEqual({ code: null, signal: "SIGKILL" });
  child.start();
  await expect.poll(() => child.output, PATIENCE).toMatch(new RegExp(`^${child.pid} `));
});

test("keeps the last lines, and ends what the program left running", async () => {
  const child = await startShell("seq 100; sleep 100 & echo $!; exit 3");
  expect(await child.exited).toEqual({ code: 3, signal: null });
  const lines = child.output.split("\n");
  expect([lines.length, lines.at(-2)]).toEqual([20, "100"]);
  await expect.poll(() => startTimeOf(Number(lines.at(-1))), PATIENCE).toBeUndefined();
});

test("stop ends a frozen program gently, and kills one that ignores it", async () => {
  const frozen = await startShell("echo up; exec sleep 100");
  const deaf = await startShell("trap '' TERM; echo up; exec sleep 100");
  frozen.kill("SIGSTOP");
  await Promise.all([frozen.stop(), deaf.stop(50)]);
  expect([(await frozen.exited).signal, (await deaf.exited).signal]).toEqual(["SIGTERM", "SIGKILL"]);
});

test("a frozen program dies when its parent is killed", async () => {
  const script = `
    import { Child } from ${JSON.stringify(new URL("./child.ts", import.meta.url))};
    new Child({ name: "sleep", command: "sh", args: ["-c", "echo $$; exec sleep 100"], onLine: console.log }).start();`;
  const parent = spawn(process.execPath, ["--import", "tsx", "--input-type=module", "-e", script]);
  onTestFinished(() => parent.kill("SIGKILL"));
  const pid = Number((await once(parent.stdout, "data"))[0]);
  process.kill(pid, "SIGSTOP");
  expect(startTimeOf(pid)).toBeDefined();
  parent.kill("SIGKILL");
  await expect.poll(() => startTimeOf(pid), PATIENCE).toBeUndefined();
});
