/** `dormouse-agents/testing`. */

export { TaskFailedError } from "../client/errors.ts";
export { type Cut, checkReplay, ReplayError, type ReplayOptions, type ReplayReport } from "./check-replay.ts";
export type { Command, CommandResult, ExecHandler } from "./command.ts";
export type { CutOutcome } from "./comparison.ts";
export type { Handler } from "./handlers.ts";
export type { TestSession } from "./test-session.ts";
export { type TestClock, type TestOptions, type TestWorld, testAgent } from "./world.ts";
