import { expect, test } from "vitest";
import { DEFAULT_LIMITS } from "../protocol/limits.ts";
import { manifestOf } from "./definition.ts";

const manifestWith = (more) => manifestOf(JSON.stringify({ name: "a", onTask: "function", ...more }), DEFAULT_LIMITS);

test("what an agent leaves out stays the node's to decide", () => {
  const { isolation, agentSandbox, codeSandbox } = manifestWith({ isolation: "shared" });
  expect([isolation, agentSandbox, codeSandbox]).toEqual([undefined, undefined, undefined]);
  expect(manifestWith({ codeSandbox: {} }).codeSandbox).toEqual({
    egress: [],
    git: [],
    exclude: [],
    env: {},
    limits: {},
  });
});

test("sizes and times become numbers, and a git secret is not among those that steps get", () => {
  const git = [{ url: "https://git.example.com/acme", secret: "TOKEN" }];
  const limits = { memory: "1GiB", disk: 5e6, commandTime: "2m" };
  expect(manifestWith({ codeSandbox: { git, limits } })).toMatchObject({
    secrets: [],
    codeSandbox: {
      git: [{ ...git[0], username: "x-access-token" }],
      limits: { memoryBytes: 2 ** 30, diskBytes: 5e6, commandTimeMs: 120_000 },
    },
  });
});

test.each([
  [{ isolation: "task" }, /agent.isolation: .*"shared"\|"session"/],
  [{ agentSandbox: { driver: "runc" } }, /agentSandbox.driver: .*"gvisor"/],
  [{ agentSandbox: { egress: [] } }, /agentSandbox: .*"egress"/],
  [{ agentSandbox: { image: "a/../b" } }, /agentSandbox.image: expected an image's name/],
  [{ agentSandbox: { gpus: 0 } }, /agentSandbox.gpus/],
  [{ codeSandbox: { mounts: ["/etc"] } }, /mounts\[0\]: expected a name in the node's mounts/],
  [{ codeSandbox: { egress: ["https://pypi.org"] } }, /codeSandbox.egress entry "https:\/\/pypi.org"/],
  [{ codeSandbox: { git: [{ url: "git@example.com:a", secret: "T" }] } }, /git\[0\] needs a url/],
  [{ codeSandbox: { env: { "A=B": "c" } } }, /codeSandbox.env/],
  [{ codeSandbox: { limits: { memory: "2G" } } }, /limits.memory: expected a number of bytes.*"16MiB"/],
  [{ codeSandbox: { limits: { memory: 512 } } }, /limits.memory: expected at least 64MiB/],
  [{ codeSandbox: { limits: { commandTime: "30" } } }, /limits.commandTime: "30" is not a duration/],
])("%j is refused", (more, message) => {
  const refusal = { code: "invalid_agent", message: expect.stringMatching(message) };
  expect(() => manifestWith(more)).toThrow(expect.objectContaining(refusal));
});
