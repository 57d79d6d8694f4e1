/** The system calls that a sandbox may make: the source of both bubblewrap's filter and Docker's profile. */

import type { SandboxSpec } from "./driver.ts";
import { ALLOWED_SYSCALLS, CHECKED_SYSCALLS, CODE_SYSCALLS, type SyscallNumbers } from "./syscalls.ts";

/** Tests the low 32 bits, which are all that the kernel reads of these arguments. */
export type Condition = { argument: number; equals: number; mask?: number };

export interface Rule {
  name: string;
  numbers: SyscallNumbers;
  conditions: Condition[];
}

const NEW_NAMESPACE_FLAGS = 0x7e020000;
const FAMILY = { unix: 1, inet: 2, inet6: 10, netlink: 16 };
const PROTOCOL = { default: 0, tcp: 6, udp: 17 };
const PRCTL = { getDumpable: 3, setName: 15, getName: 16 };
const CODE_PRCTL = {
  setDeathSignal: 1,
  getDeathSignal: 2,
  readBoundingSet: 23,
  setTimerSlack: 29,
  setSubreaper: 36,
  setNoNewPrivileges: 38,
  getNoNewPrivileges: 39,
};

const always = (table: Record<string, SyscallNumbers>): Rule[] =>
  Object.entries(table).map(([name, numbers]) => ({ name, numbers, conditions: [] }));

const when = (name: keyof typeof CHECKED_SYSCALLS, ...conditions: Condition[]): Rule => ({
  name,
  numbers: CHECKED_SYSCALLS[name],
  conditions,
});

const prctls = (options: Record<string, number>): Rule[] =>
  Object.values(options).map((equals) => when("prctl", { argument: 0, equals }));

const socket = (family: number, protocol: number): Rule =>
  when("socket", { argument: 0, equals: family }, { argument: 2, equals: protocol });

const AGENT_RULES = [
  ...always(ALLOWED_SYSCALLS),
  when("clone", { argument: 0, mask: NEW_NAMESPACE_FLAGS, equals: 0 }),
  ...prctls(PRCTL),
  when("socketpair", { argument: 0, equals: FAMILY.unix }),
  // Only families that the network namespace confines: vsock, for one, would reach the hypervisor.
  ...Object.values(FAMILY).map((family) => socket(family, PROTOCOL.default)),
  ...[FAMILY.inet, FAMILY.inet6].flatMap((family) => [socket(family, PROTOCOL.tcp), socket(family, PROTOCOL.udp)]),
];

export const ALLOWLIST: Record<SandboxSpec["kind"], Rule[]> = {
  agent: AGENT_RULES,
  code: [...AGENT_RULES, ...always(CODE_SYSCALLS), ...prctls(CODE_PRCTL)],
};
