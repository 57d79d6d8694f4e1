import { spawn } from "node:child_process";
import type { Socket } from "node:net";

/**
 * Waits on a pipe that only we hold. Our sandboxes die with us, once thawed, and the kernel refuses to remove a cgroup
 * until its own have, so it tries for ten seconds. What it misses, the next node removes.
 */
const JANITOR = `
trap '' HUP INT TERM
read _
prefix=$1; shift
tries=0
while [ $((tries += 1)) -le 100 ]; do
  busy=
  for parent; do
    for folder in "$parent/$prefix"*; do
      [ ! -f "$folder/freezer.state" ] || echo THAWED >"$folder/freezer.state"
      [ ! -d "$folder" ] || rmdir "$folder" || busy=yes
    done
  done
  [ -n "$busy" ] || break
  sleep 0.1
done`;

/** Leaves a shell to remove the cgroups named `prefix…` beneath `parents` once we have ended, even by SIGKILL. */
export function startJanitor(prefix: string, parents: string[], onError: (error: Error) => void): void {
  const janitor = spawn("/bin/sh", ["-c", JANITOR, "dormouse-janitor", prefix, ...parents], {
    cwd: "/",
    env: { PATH: process.env.PATH },
    // Outside our process group, which may be killed as a whole.
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  janitor.on("error", onError).unref();
  (janitor.stdin as Socket | null)?.unref();
}
