/** The shell script that is a container's first process. It needs only `sh`, `cat`, `head`, `sleep` and `node`. */

import type { LimitHits, SandboxSpec } from "../driver.ts";
import { nodeArguments, SCRIPT, USER_PROGRAMS } from "../inside.ts";

/** Makes the launcher write its cgroup's counts to stderr, which the engine's API does not give. */
export const REPORT_SIGNAL = "SIGUSR1";
const REPORT_MARK = "dormouse-limit-hits";
const REPORT = new RegExp(`${REPORT_MARK} (\\d+) (\\d+)\\n`, "g");

const launcher = (kind: SandboxSpec["kind"]): string => `
# The channel moves to 3 and 4, out of the way of all that reads stdin or writes stdout.
exec 3<&0 4>&1 </dev/null >/dev/null
# The script comes first. The node sends no more until it gets a byte back.
(umask 222; head -c "$1" >${SCRIPT}) <&3 || exit
shift
echo >&4
${kind === "code" ? `PATH=$PATH:${USER_PROGRAMS}` : "unset HOSTNAME"}

# Starts no process, so that it works at the process limit.
report() {
  memory=0 processes=0 reported=yes
  for file in memory.events memory/memory.oom_control pids.events pids/pids.events; do
    [ ! -r /sys/fs/cgroup/$file ] || while read -r name count; do
      case $file:$name in memory*:oom_kill) memory=$count ;; pids*:max) processes=$count ;; esac
    done </sys/fs/cgroup/$file
  done
  echo "${REPORT_MARK} $memory $processes" >&2
}
# Stdin closes when the node dies. That ends the sandbox, even if the script is too busy to notice.
feed() { trap 'echo 129 >&5' EXIT; cat <&3; exec >&-; sleep 2; }
run() { node "$@" 3<&0 </dev/null 5>&-; echo $? >&5; }
{ feed | run "$@" & } 5>&1 >/dev/null | { read -r code; exit "\${code:-137}"; } &

# Waiting also reaps orphans. A signal cuts it short.
trap report ${REPORT_SIGNAL.slice("SIG".length)}
while reported=; wait $!; code=$?; [ -n "$reported" ]; do :; done
report
exit $code
`;

export function launcherCommand(spec: SandboxSpec, scriptBytes: number): string[] {
  // Without the comments, which every list of processes would show.
  const script = launcher(spec.kind).replace(/^(#.*)?\n/gm, "");
  return ["sh", "-c", script, "dormouse", String(scriptBytes), ...nodeArguments(spec)];
}

/** Parts what a container wrote to stderr into the launcher's last report, if any, and the rest. */
export function takeReport(stderr: Buffer): { hits: LimitHits | undefined; rest: Buffer } {
  let hits: LimitHits | undefined;
  const rest = stderr.toString("latin1").replace(REPORT, (_, memory, processes) => {
    hits = { memory: Number(memory), processes: Number(processes) };
    return "";
  });
  return { hits, rest: Buffer.from(rest, "latin1") };
}
