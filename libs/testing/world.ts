import { fileURLToPath } from "node:url";
import { type Duration, toMilliseconds } from "../protocol/duration.ts";
import { DormouseError } from "../protocol/errors.ts";
import type { HandlerOptions } from "./handlers.ts";
import { type LoadedAgent, loadAgent } from "./loaded-agent.ts";
import { MemoryFleet } from "./memory-fleet.ts";
import { TestSession } from "./test-session.ts";

export interface TestOptions extends HandlerOptions {
  /** The files of the agents that it calls. */
  others?: (string | URL)[];
  /** The values of the secrets that the agents declare. */
  secrets?: Record<string, string>;
  /** Where the clock starts. Default: the real time. */
  now?: Date | string;
}

export interface TestClock {
  now(): Date;
  /** Lets this much time pass, with every sleep, time-out, schedule and timer in it, in order. */
  advance(duration: Duration): Promise<void>;
  /** For a handler that is to be slow: resolves once this much virtual time has passed. */
  sleep(duration: Duration): Promise<void>;
}

export interface TestWorld<Agent = unknown> {
  clock: TestClock;
  /** A session of the agent under test. Default: `main`. */
  session(sessionId?: string): TestSession<Agent>;
  /** One of the `others`. */
  agent<Other = unknown>(name: string): { session(sessionId: string): TestSession<Other> };
  /** The session that a task for this skill would go to now: the best worker, unless one is named. */
  skill<Other = Agent>(name: string, sessionId?: string): TestSession<Other>;
  /** Ends the agents' processes. */
  close(): Promise<void>;
}

async function loadAll(files: (string | URL)[], secrets: Record<string, string>): Promise<LoadedAgent[]> {
  const agents: LoadedAgent[] = [];
  try {
    for (const file of files) agents.push(await loadAgent(file instanceof URL ? fileURLToPath(file) : file, secrets));
    if (new Set(agents.map(({ manifest }) => manifest.name)).size === agents.length) return agents;
    throw new DormouseError("invalid_agent", "two of the test's agents have the same name");
  } catch (error) {
    await Promise.all(agents.map(({ guest }) => guest.close()));
    throw error;
  }
}

/** Runs the agent in this file, which is relative to the working directory, with a virtual clock and no servers. */
export async function testAgent<Agent = unknown>(
  file: string | URL,
  options: TestOptions = {},
): Promise<TestWorld<Agent>> {
  const now = new Date(options.now ?? Date.now()).getTime();
  if (!(now > 0)) throw new DormouseError("invalid_request", `\`now\` must be a date after 1970, not ${options.now}`);
  const agents = await loadAll([file, ...(options.others ?? [])], options.secrets ?? {});
  const { name } = (agents[0] as LoadedAgent).manifest;
  const fleet = new MemoryFleet(agents, options, now);
  const { time, handlers } = fleet;
  const wholeMs = (duration: Duration): number => Math.ceil(toMilliseconds(duration));
  return {
    clock: {
      now: () => new Date(time.now),
      advance: async (duration) => time.advanceTo(time.now + wholeMs(duration)),
      sleep: async (duration) => handlers.sleep(wholeMs(duration)),
    },
    session: (sessionId = "main") => new TestSession(fleet, fleet.session(name, sessionId)),
    agent: (other) => ({ session: (sessionId) => new TestSession(fleet, fleet.session(other, sessionId)) }),
    skill: (skill, sessionId) => new TestSession(fleet, fleet.sessionFor(skill, sessionId)),
    close: () => fleet.close(),
  };
}
