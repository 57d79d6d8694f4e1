import type { SupportInput } from "../support.ts";
import type { Input, Reply } from "../turns.ts";
import type { Computers } from "./computers.ts";

export interface Process {
  name: string;
  pid: number;
  /** A name of their own for what it has started. */
  descendants?: string;
}

/** A system that runs `takeTurn` as its agent. */
export interface Running {
  turn(session: string, input: Input): Promise<Reply>;
  /** W8's agent, by the library that calls the model. Each readies it and gives a way to run its turns. */
  support: Record<string, () => Promise<(session: string, input: SupportInput) => Promise<string>>>;
  processes(): Process[];
  /** Absent where a session holds nothing between its turns. */
  hibernate?(session: string): Promise<void>;
  /** For a system with no hibernation, the nearest thing to it. */
  dropCaches?(): Promise<void>;
  /** Sends SIGKILL to the process that runs the agent's code. Resolves once whatever a supervisor would do is done. */
  killAgent(): Promise<void>;
  /** Gets the lines that the agent logs. */
  onAgentLine?: (line: string) => void;
  stop(): Promise<void>;
}

export interface System {
  title: string;
  /** For Dormouse in another set-up, whose figures are further rows with this after their names. */
  row?: string;
  /** Why it cannot run here, if it cannot. */
  obstacle?(): string | undefined;
  /** Runs while there is still a network. */
  install?(): Promise<unknown>;
  /** `folder` is empty, and `env` is for its Node processes. */
  start?(folder: string, env: NodeJS.ProcessEnv): Promise<Running>;
  /** Likewise, for the workloads of code sandboxes. */
  startComputers?(folder: string, env: NodeJS.ProcessEnv): Promise<Computers>;
}
