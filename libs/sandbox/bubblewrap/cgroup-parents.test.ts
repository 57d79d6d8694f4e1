import { expect, test } from "vitest";
import { ownCgroups } from "./cgroup-parents.ts";

const v2Mount = (root) => `35 24 0:30 ${root} /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n`;

test("finds a version 2 cgroup", () => {
  expect(ownCgroups("0::/system.slice/dormouse.service\n", v2Mount("/"))).toEqual([
    { version: 2, path: "/sys/fs/cgroup/system.slice/dormouse.service", controllers: [] },
  ]);
});

test("finds version 1 cgroups in a container, whose mounts start at its own", () => {
  const mountinfo = [
    "40 36 0:36 /docker/ab /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset",
    "41 36 0:37 /docker/ab /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct",
    "42 36 0:38 /docker/ab /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory",
  ].join("\n");
  expect(ownCgroups("4:memory:/docker/ab/node\n3:cpuset:/docker/ab\n2:cpu,cpuacct:/docker/ab\n", mountinfo)).toEqual([
    { version: 1, path: "/sys/fs/cgroup/memory/node", controllers: ["memory"] },
    { version: 1, path: "/sys/fs/cgroup/cpu,cpuacct", controllers: ["cpu"] },
  ]);
});

test("never takes a cgroup that is not our own", () => {
  expect(ownCgroups("0::/ours\n", v2Mount("/theirs"))).toEqual([]);
  expect(ownCgroups("0::/../ours\n", v2Mount("/"))).toEqual([]);
  expect(ownCgroups("0::/\n", v2Mount("/../.."))).toEqual([]);
});
