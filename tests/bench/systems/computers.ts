import type { Timed } from "../timed.ts";

/** A system that gives each session a sandbox. A command gives its stdout, and throws if it fails. */
export interface Computers {
  /** Stores a tar archive for each session, as the files that its first command must find. */
  store(sessions: string[], archive: Buffer): Promise<void>;
  /** A session's first command, which prints one line. */
  first(session: string, command: string): Promise<Timed<string>>;
  later(session: string, command: string): Promise<Timed<string>>;
  /** The sessions so far are done. Resolves once the system has nothing left to do about them. */
  settle(): Promise<void>;
  stop(): Promise<void>;
}
