import { ALLOWLIST } from "../allowlist.ts";
import type { SandboxSpec } from "../driver.ts";

/**
 * With no tracer, and `ptrace` is not allowed, this answers "not implemented", which makes libc fall back from `clone3`
 * to `clone`. Under SCMP_ACT_ERRNO, gVisor and Docker 20.10 answer "not permitted", and no thread starts.
 */
const REFUSE = "SCMP_ACT_TRACE";

/** The allowlist of system calls, as Docker reads it. With no architectures named, it allows only the engine's own. */
export function seccompProfile(kind: SandboxSpec["kind"]): string {
  const allowed = ALLOWLIST[kind].map(({ name, conditions }) => ({
    names: [name],
    action: "SCMP_ACT_ALLOW",
    args: conditions.map(({ argument, equals, mask = 0xffffffff }) => ({
      index: argument,
      op: "SCMP_CMP_MASKED_EQ",
      value: mask,
      valueTwo: equals,
    })),
  }));
  return JSON.stringify({ defaultAction: REFUSE, syscalls: allowed });
}
