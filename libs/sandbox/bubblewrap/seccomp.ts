import { constants } from "node:os";
import { DormouseError } from "../../protocol/errors.ts";
import { ALLOWLIST, type Condition } from "../allowlist.ts";
import type { SandboxSpec } from "../driver.ts";

const ARCHITECTURES: Record<string, { auditId: number; column: 0 | 1 }> = {
  x64: { auditId: 0xc000003e, column: 0 },
  arm64: { auditId: 0xc00000b7, column: 1 },
};

// Classic BPF, run over the kernel's `struct seccomp_data`.
type Instruction = [opcode: number, operand: number, skipIfTrue?: number, skipIfFalse?: number];
const LOAD = 0x20;
const AND = 0x54;
const IF_EQUAL = 0x15;
const RETURN = 0x06;
const OFFSET = { syscall: 0, architecture: 4, arguments: 16 };
const ALLOW = 0x7fff0000;
const KILL_PROCESS = 0x80000000;
/** "Not implemented" makes libc and libuv fall back to an older call, as from `clone3` to `clone`. */
const REFUSE = 0x00050000 | constants.errno.ENOSYS;

/** Built from the end, so that each failed test knows how far it must skip to reach the next rule. */
function allowIf(syscall: number, conditions: Condition[]): Instruction[] {
  const code: Instruction[] = [[RETURN, ALLOW]];
  for (const { argument, equals, mask = 0xffffffff } of conditions)
    code.unshift([LOAD, OFFSET.arguments + 8 * argument], [AND, mask], [IF_EQUAL, equals, 0, code.length]);
  const reload: Instruction[] = conditions.length > 0 ? [[LOAD, OFFSET.syscall]] : [];
  return [[IF_EQUAL, syscall, 0, code.length], ...code, ...reload];
}

function encode([opcode, operand, skipIfTrue = 0, skipIfFalse = 0]: Instruction): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeUInt16LE(opcode, 0);
  bytes.writeUInt8(skipIfTrue, 2);
  bytes.writeUInt8(skipIfFalse, 3);
  bytes.writeUInt32LE(operand, 4);
  return bytes;
}

/** The allowlist of system calls, as bubblewrap's `--seccomp` reads it. `arch` is a `process.arch`. */
export function seccompFilter(kind: SandboxSpec["kind"], arch: string): Buffer {
  const architecture = ARCHITECTURES[arch];
  if (!architecture) throw new DormouseError("unavailable", `Sandboxes need an x64 or arm64 machine, not ${arch}`);
  const program: Instruction[] = [
    // A 32-bit call numbers the same things differently.
    [LOAD, OFFSET.architecture],
    [IF_EQUAL, architecture.auditId, 1, 0],
    [RETURN, KILL_PROCESS],
    [LOAD, OFFSET.syscall],
    ...ALLOWLIST[kind].flatMap(({ numbers, conditions }) => {
      const syscall = numbers[architecture.column];
      return syscall === undefined ? [] : allowIf(syscall, conditions);
    }),
    [RETURN, REFUSE],
  ];
  return Buffer.concat(program.map(encode));
}
