/** Whose each process is. Nothing inside a sandbox can make a cgroup, so this is read from /proc. */

import { readdirSync, readFileSync } from "node:fs";

/** In the environment of each job, which is a command or a background process. */
export const JOB_VARIABLE = "DORMOUSE_JOB";
const JOB_IN_ENVIRONMENT = new RegExp(`(?:^|\\0)${JOB_VARIABLE}=(\\d+)\\0`);

/** A stray has left its session, its parent and its environment behind. It is of `job` or of any earlier one. */
export interface Origin {
  job: number;
  isStray: boolean;
}

export interface Process {
  pid: number;
  parent: number;
  group: number;
  session: number;
  threads: number;
  startTime: string;
  origin: Origin;
}

type Stat = Omit<Process, "origin">;

/** A process may end at any moment, and its files with it. */
export function readProc(pid: number, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

/** Undefined if it has ended. */
function statOf(pid: number): Stat | undefined {
  const text = readProc(pid, "stat");
  if (text === "") return undefined;
  // The name before them may hold anything.
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
  const [parent, group, session, threads] = [1, 2, 3, 17].map((at) => Number(fields[at])) as [
    number,
    number,
    number,
    number,
  ];
  if (fields[0] === "Z" && threads <= 1) return undefined;
  // One that is being reaped has group 0 or -1, and a signal to that group would hit the supervisor or the init.
  if (group <= 0 && pid !== process.pid) return undefined;
  return { pid, parent, group, session, threads, startTime: fields[19] ?? "" };
}

const listPids = (): number[] => readdirSync("/proc").map(Number).filter(Number.isInteger);

export class Census {
  /** Whether the last count may have missed a process, since one ended before it could be seen and may have forked. */
  isUnsure = false;
  /** The supervisor and what the driver runs beside it. No job can join their sessions. */
  readonly #platform = new Set(listPids());
  readonly #platformSessions = new Set([...this.#platform].map((pid) => statOf(pid)?.session));
  #listed = new Set<number>();
  #known = new Map<number, Process>();
  #sessions = new Map<number, Origin>();
  #lastJob = 0;

  /** Call just before the job starts, so that it is not blamed for earlier strays. */
  nextJob(): number {
    this.count();
    return ++this.#lastJob;
  }

  /** A job's shell leads a session of its own. */
  started(job: number, pid: number): void {
    this.#sessions.set(pid, { job, isStray: false });
  }

  /** Every living process of every job. */
  count(): Process[] {
    const stats = new Map<number, Stat>();
    this.isUnsure = false;
    const [listedBefore, listed] = [this.#listed, listPids().reverse()];
    this.#listed = new Set(listed);
    for (const pid of listed) {
      if (this.#platform.has(pid)) continue;
      const stat = statOf(pid);
      if (!stat) this.isUnsure ||= !listedBefore.has(pid);
      else if (!this.#platformSessions.has(stat.session)) stats.set(pid, stat);
    }
    const found = new Map<number, Process>();
    const place = (stat: Stat): Process => {
      stats.delete(stat.pid);
      const placed = {
        ...stat,
        origin: this.#originOf(stat, () => found.get(stat.parent) ?? placeByPid(stat.parent)),
      };
      found.set(stat.pid, placed);
      this.#sessions.set(stat.session, placed.origin);
      return placed;
    };
    const placeByPid = (pid: number): Process | undefined => {
      const stat = stats.get(pid);
      return stat && place(stat);
    };
    for (const stat of stats.values()) place(stat);
    this.#known = found;
    const processes = [...found.values()];
    if (!this.isUnsure) this.#sessions = new Map(processes.map(({ session, origin }) => [session, origin]));
    return processes;
  }

  #originOf({ pid, startTime, session }: Stat, parent: () => Process | undefined): Origin {
    const known = this.#known.get(pid);
    const origin = known?.startTime === startTime ? known.origin : (this.#sessions.get(session) ?? parent()?.origin);
    if (origin) return origin;
    const job = JOB_IN_ENVIRONMENT.exec(readProc(pid, "environ"))?.[1];
    return job ? { job: Number(job), isStray: false } : { job: this.#lastJob, isStray: true };
  }
}

/** Whether a process is the job's own, or a stray that may be. */
export const mayBeOf = (job: number, { origin }: Process): boolean =>
  origin.isStray ? origin.job >= job : origin.job === job;
