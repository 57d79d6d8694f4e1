import { type RawMember, readMembers } from "../backup/file.ts";
import { type Body, openMember } from "../backup/members.ts";
import { printError } from "./terminal.ts";

/** The rest was done, but some sessions were left out. */
const INCOMPLETE = 2;

export const counted = (count: number, noun: string): string =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const warnIf = (count: number, noun: string, text: string): void => {
  if (count > 0) printError(`warning: ${counted(count, noun)} ${text}`);
};

export function reportProblems({
  failed,
  problems,
}: {
  failed: number;
  problems: { agent: string; session_id?: string; message: string }[];
}): void {
  for (const { agent, session_id, message } of problems)
    printError(`error: ${agent}${session_id === undefined ? "" : ` ${JSON.stringify(session_id)}`}: ${message}`);
  if (failed > problems.length) printError(`error: and ${failed - problems.length} more`);
  if (failed > 0) process.exitCode = INCOMPLETE;
}

/** Checks a file as it is read, and keeps what its end says. */
export class CheckedFile {
  summary!: Body<"end">;

  async *members(file: AsyncIterable<Uint8Array>): AsyncGenerator<RawMember> {
    for await (const member of readMembers(file)) {
      if (member.kind === "end") this.summary = openMember(member).body as Body<"end">;
      yield member;
    }
  }

  get contents(): string {
    return `${counted(this.summary.sessions, "session")} of ${counted(this.summary.agents, "agent")}`;
  }
}
