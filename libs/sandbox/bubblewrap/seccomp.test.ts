import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { ALLOWED_SYSCALLS, CHECKED_SYSCALLS, CODE_SYSCALLS } from "../syscalls.ts";
import { seccompFilter } from "./seccomp.ts";

const VERDICTS = new Map([
  [0x7fff0000, "allow"],
  [0x00050026, "refuse"],
  [0x80000000, "kill"],
]);

/** Runs the filter as the kernel would, so that each machine checks both architectures. */
function verdict(filter, auditId, syscall, args = []) {
  const words = [syscall, auditId, 0, 0, ...args.flatMap((low) => [low, 0])];
  for (let at = 0, value = 0; ; at += 8) {
    const [opcode, operand] = [filter.readUInt16LE(at), filter.readUInt32LE(at + 4)];
    if (opcode === 0x06) return VERDICTS.get(operand);
    if (opcode === 0x20) value = words[operand / 4] ?? 0;
    if (opcode === 0x54) value = (value & operand) >>> 0;
    if (opcode === 0x15) at += 8 * filter[at + (value === operand ? 2 : 3)];
  }
}

const EVERYWHERE = { io_uring_setup: 425, open_tree: 428, fsopen: 430, clone3: 435 };

const ARCHITECTURES = [
  ["x64", 0xc000003e, 0, { mount: 165, ptrace: 101, bpf: 321, keyctl: 250, unshare: 272, setns: 308, x32: 0x40000001 }],
  ["arm64", 0xc00000b7, 1, { mount: 40, ptrace: 117, bpf: 280, keyctl: 219, unshare: 97, setns: 268 }],
];
const ALLOWED = { agent: ALLOWED_SYSCALLS, code: { ...ALLOWED_SYSCALLS, ...CODE_SYSCALLS } };
const CASES = Object.keys(ALLOWED).flatMap((kind) => ARCHITECTURES.map((row) => [kind, ...row]));

describe.each(CASES)("for the %s kind on %s", (kind, arch, auditId, column, dangerous) => {
  const filter = seccompFilter(kind, arch);
  const call = (name, ...args) => verdict(filter, auditId, CHECKED_SYSCALLS[name][column], args);
  const numbers = (table) => Object.values(table).map((row) => row[column]);

  test("allows exactly the listed calls, whatever their arguments", () => {
    const unchecked = fc.nat(500).filter((syscall) => !numbers(CHECKED_SYSCALLS).includes(syscall));
    const property = fc.property(unchecked, fc.array(fc.nat(300), { maxLength: 6 }), (syscall, args) => {
      const listed = numbers(ALLOWED[kind]).includes(syscall);
      expect(verdict(filter, auditId, syscall, args)).toBe(listed ? "allow" : "refuse");
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });

  test("refuses the calls that widen a sandbox", () => {
    for (const [name, syscall] of Object.entries({ ...dangerous, ...EVERYWHERE }))
      expect(verdict(filter, auditId, syscall), name).toBe("refuse");
  });

  test("allows threads but no new namespace, and TCP but no vsock or netfilter", () => {
    expect([call("clone", 0x003d0f00), call("clone", 0x10000011)]).toEqual(["allow", "refuse"]);
    expect(call("socket", 2, 1, 6)).toBe("allow");
    expect([call("socket", 40, 1, 0), call("socket", 16, 3, 12)]).toEqual(["refuse", "refuse"]);
  });

  test("kills a 32-bit caller", () => {
    expect(verdict(filter, 0x40000003, 1)).toBe("kill");
  });
});
