import { expect, test } from "vitest";
import { containerOptions } from "./container.ts";

const limits = { memoryBytes: 2 ** 30, cpus: 1, processes: 64, diskBytes: 2 ** 20 };
const image = { Id: "sha256:0", Config: { Env: ["NVIDIA_VISIBLE_DEVICES=all"] } };
const optionsFor = (gpus) =>
  containerOptions({ kind: "code", limits, gpus }, { image, engineCpus: 2, command: [], scriptBytes: 1, labels: {} });

test.each([
  [2, 2],
  ["all", -1],
])("asks for %s GPUs as `docker run --gpus` does", (gpus, Count) => {
  expect(optionsFor(gpus).HostConfig.DeviceRequests).toEqual([{ Driver: "", Count, Capabilities: [["gpu"]] }]);
});

test("gives no GPU to an image that asks for one by itself", () => {
  const { HostConfig, Env } = optionsFor(undefined);
  expect(HostConfig.DeviceRequests).toEqual([]);
  expect(Env).toContain("NVIDIA_VISIBLE_DEVICES=void");
});
