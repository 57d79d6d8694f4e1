import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { sampleGpus } from "./gpus.ts";
import { Machine } from "./machine.ts";

const MiB = 2 ** 20;

function folderOf(files) {
  const folder = mkdtempSync(join(tmpdir(), "dormouse-resources-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), `${text}\n`, { mode: 0o755 });
  }
  return folder;
}

const figuresOf = (machine) => [machine.scope, machine.memoryBytes(() => 0), machine.memoryLimitBytes, machine.cpus];

test.runIf(process.platform === "linux").each([
  [
    1,
    {
      "memory.limit_in_bytes": 1000,
      "memory.usage_in_bytes": 900,
      "memory.stat": "active_file 1\ninactive_file 1\ntotal_shmem 50\ntotal_active_file 100\ntotal_inactive_file 200",
      "cpu.cfs_quota_us": 50_000,
      "cpu.cfs_period_us": 100_000,
      "own/memory.limit_in_bytes": "9223372036854771712",
      "own/cpu.cfs_quota_us": -1,
      "own/cpu.cfs_period_us": 100_000,
    },
  ],
  [
    2,
    {
      "memory.max": 1000,
      "memory.current": 900,
      "memory.stat": "shmem 50\nactive_file 100\ninactive_file 200",
      "cpu.max": "50000 100000",
      "own/memory.max": "max",
      "own/cpu.max": "max 100000",
    },
  ],
] as const)("under cgroup version %i the limits may be a parent's, and page cache does not count", (version, files) => {
  const path = join(folderOf(files), "own");
  const machine = new Machine(undefined, [{ version, path, controllers: version === 1 ? ["memory", "cpu"] : [] }]);
  expect(figuresOf(machine)).toEqual(["container", 600, 1000, 0.5]);
});

test.runIf(process.platform === "linux")("with no cgroup the host is measured", () => {
  const [scope, used, limit] = figuresOf(new Machine(undefined, []));
  expect([scope, used > 0, used < limit]).toEqual(["host", true, true]);
});

test("with node.memoryBytes, the node's own process and its sandboxes are", () => {
  const machine = new Machine(2 ** 40, []);
  expect([machine.scope, machine.memoryLimitBytes]).toEqual(["node", 2 ** 40]);
  expect(machine.memoryBytes(() => 2 ** 39) / 2 ** 39).toBeCloseTo(1, 1);
});

test("GPUs are read from nvidia-smi, leaving out what a card does not know", async () => {
  const script = `#!/bin/sh
    case $1 in
      --query-gpu=*) printf '0, 50, 1024, 81559, NVIDIA H100, PCIe\\n1, [N/A], [N/A], [N/A], NVIDIA GB10\\n' ;;
      *) printf '${process.pid}, 512\\n' ;;
    esac`;
  expect(await sampleGpus(join(folderOf({ program: script }), "program"))).toEqual({
    gpus: [
      { index: 0, name: "NVIDIA H100, PCIe", busy: 0.5, memory_bytes: 1024 * MiB, memory_limit_bytes: 81_559 * MiB },
      { index: 1, name: "NVIDIA GB10" },
    ],
    processes: [{ cgroups: expect.any(String), bytes: 512 * MiB }],
  });
});
