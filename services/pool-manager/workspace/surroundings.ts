/** What a session's workspace needs of its node. */

import type { Mask } from "../../../libs/host/mask.ts";
import type { Limits } from "../../../libs/protocol/limits.ts";
import type { AgentVersion } from "../../../libs/protocol/manifest.ts";
import type { Secret } from "../../../libs/protocol/store.ts";
import type { Fold } from "../../../libs/session/fold.ts";
import type { Event } from "../../../libs/session/messages.ts";
import type { Packs } from "../../../libs/workspace/packs.ts";
import type { Sandboxes } from "../sandboxes.ts";

export interface Surroundings {
  fold: Fold;
  packs: Packs;
  limits: Limits;
  sandboxes: Sandboxes;
  /** Names this incarnation of the session. */
  owner: string;
  /** Of its lock. */
  epoch: number;
  handle(event: Event): void;
  /** Asks the session to hibernate, since others are waiting for its sandbox. Gives whether it will. */
  giveWay(): boolean;
  /** For a failure that no job is there to hear of. */
  warn(error: unknown): void;
}

/** The version whose turn is running, or ran last. */
export interface Setup {
  agent: AgentVersion;
  secretOf(name: string): Secret;
  /** Of the secrets that its steps hold, and so could pass to a command. */
  mask(): Mask | undefined;
}
