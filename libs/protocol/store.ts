/** The state-store's calls. Each is idempotent, so a caller that hears nothing calls again. */

import type { Address } from "./address.ts";
import type { Dispatch, DispatchAnswer } from "./fleet.ts";
import type { AgentVersion } from "./manifest.ts";
import type { BlobRef, Payload } from "./payload.ts";
import type { TaskRecord } from "./records.ts";
import type { RegistryApi } from "./registry.ts";
import type { TaskKey } from "./task-key.ts";
import type { PackStore } from "./workspace.ts";

export interface LockRequest {
  address: Address;
  node: string;
  /** Rises with each lock that the node takes, so that a delayed request cannot void a later one. */
  attempt: number;
  /** Whether a session that does not exist may be made. */
  create: boolean;
  /** Tasks to look up in the same call. */
  keys: TaskKey[];
}

/** A task's latest record; `deleted` if it went with its session; null if the session never had it. */
export type FoundTask = TaskRecord | "deleted" | null;

export interface LookUpRequest {
  address: Address;
  keys: TaskKey[];
  /** Tasks whose last record is over a day old may be missed, so that a new task never waits for object storage. */
  recent?: true;
}

/** The start of what a session is rebuilt from. Entries past these come from `read`. */
export interface SessionImage {
  /** The position at which this incarnation of the session began. */
  origin: number;
  head: number;
  snapshot?: Payload;
  entries: Uint8Array[];
}

export interface Lock extends SessionImage {
  epoch: number;
  /** The latest stamp among the session's task keys; -1 with none. */
  newestStamp: number;
  /** The session has had none of the requested keys. */
  allNew: boolean;
}

/**
 * `stale`: the node has made a later attempt, or this one has already been given up.
 * `unreachable`: the session is archived, and object storage is away.
 */
export type LockResult =
  Lock | { heldBy: string } | { fault: string } | { refused: "absent" | "stale" | "unreachable" };

export interface Fence {
  epoch: number;
  node: string;
  attempt: number;
}

export interface CommitRequest extends Fence {
  address: Address;
  /** A packed `Entry`. With no records it only proves that the lock still holds. */
  entry: Uint8Array;
  snapshot?: { position: number; data: Payload };
  unfinished: number;
  /** There are unfinished tasks, but the turn is waiting and needs no node. */
  asleep?: true;
  /** When a wait or a schedule next falls due; 0 for never. Left out when it has not changed. */
  wakeAt?: number;
  newestStamp: number;
  /** The first commit under this lock. */
  first?: true;
  release?: true;
}

export interface SessionInfo {
  holder?: string;
  epoch: number;
  head: number;
  unfinished: number;
  /** Its unfinished tasks need a node. */
  busy: boolean;
  /** It is in object storage. */
  archived?: true;
  /** Why it could not be woken. */
  fault?: string;
  createdAt: number;
  updatedAt: number;
}

export const DUE_PER_SURVEY = 32;

export interface Survey {
  /** Every node that holds a lock in the partition. */
  holders: string[];
  /** Some of the sessions that have unfinished tasks and no node at work on them. */
  unplaced: Address[];
  /** Some of those with a wait or a schedule that is due. Each is given again in a while, unless it has been woken. */
  due: Address[];
}

/** Journals and locks: all that a session's durability rests on. */
export interface JournalStore {
  lock(request: LockRequest): Promise<LockResult>;
  commit(request: CommitRequest): Promise<"committed" | "fenced">;
  /** Gives up the node's lock, and keeps the session from being woken until `clearFault`. */
  markFaulty(request: { address: Address; node: string; reason: string }): Promise<void>;
  /** Answers for at least the first key. */
  lookUp(request: LookUpRequest): Promise<FoundTask[]>;
  /** Some of the entries that hold records past `after`, oldest first. */
  read(request: { address: Address; after: number }): Promise<{ head: number; entries: Uint8Array[] }>;
  survey(request: { partition: number }): Promise<Survey>;
  /** Voids some of a lost node's locks and gives how many remain, or -1 if the partition's lease is no longer `lease`. */
  evict(request: { partition: number; lease: number; node: string }): Promise<number>;
}

export interface ChunkName {
  /** A session's address, or a tenant's name for a bundle on its way in. */
  owner: string;
  id: string;
  index: number;
}

export interface BlobStore {
  /** A blob that no commit names expires. `finishing` work is let past the watermark. */
  putChunk(request: ChunkName & { data: Uint8Array; finishing?: true }): Promise<void>;
  getChunk(request: ChunkName): Promise<Uint8Array | null>;
}

export interface SessionQuery {
  agentPath: string;
  prefix: string;
  /** The session id to continue after. */
  after?: string;
  limit: number;
  /** Archived sessions may be left out, but for faulty ones, which spares walking past them. */
  hot?: true;
}

export const SECRET_NAME = /^[A-Za-z][A-Za-z0-9_]{0,127}$/;
export const SECRET_NAME_RULE = "a letter, then up to 127 letters, digits and _";

/** A shorter value would be masked wherever it occurs in ordinary text. */
export const MIN_SECRET_BYTES = 8;
/** With this size and this many, an agent's secrets fit one message. */
export const MAX_SECRET_BYTES = 16 * 1024;
export const MAX_AGENT_SECRETS = 32;
export const MAX_TENANT_SECRETS = 1000;

/** A secret's value, or why there is none. */
export type Secret = { name: string; value: string } | { name: string; problem: string };

export const notSet = (name: string): Secret => ({
  name,
  problem: `the secret ${name} is not set: run \`dormouse secret set ${name}\``,
});

export interface SecretStore {
  putSecret(request: { tenant: string; name: string; value: string }): Promise<void>;
  deleteSecret(request: { tenant: string; name: string }): Promise<void>;
  /** Their names, sorted. */
  listSecrets(request: { tenant: string }): Promise<string[]>;
  readSecrets(request: { tenant: string; names: string[] }): Promise<Secret[]>;
}

export interface StoreApi extends JournalStore, BlobStore, PackStore, SecretStore, RegistryApi {
  fleet(request: object): Promise<{ partitions: number }>;
  /** Journals tasks while there is no node to do it. */
  dispatch(dispatch: Dispatch): Promise<DispatchAnswer>;

  /** The tokens that a tenant has used today, in UTC. */
  tenantTokens(request: { tenant: string }): Promise<number>;
  /** Reserves from a fleet-wide rate limit: gives the wait in milliseconds, or null. The one call that must not be repeated. */
  admit(request: { bucket: string; perMinute: number; cost: number; maxWaitMs: number }): Promise<number | null>;

  describe(request: { address: Address }): Promise<SessionInfo | null>;
  /** Reads a session without waking it. */
  open(request: { address: Address }): Promise<{ info: SessionInfo; image: SessionImage } | null>;
  /** In the byte order of their ids. `info` is null for one that has just been deleted. */
  listSessions(request: SessionQuery): Promise<{ sessionId: string; info: SessionInfo | null }[]>;
  clearFault(request: { address: Address }): Promise<void>;
  /** Gives what the session was, or null if there was none, or if it has another head than `head`. */
  erase(request: { address: Address; head?: number }): Promise<SessionInfo | null>;

  /** Moves an uploaded bundle to object storage. */
  storeBundle(request: { tenant: string; version: string; upload: BlobRef }): Promise<void>;
  readBundle(request: { tenant: string; version: string; size: number; index: number }): Promise<Uint8Array | null>;
  /** Makes a version its agent's current one. */
  register(version: Omit<AgentVersion, "deployedAt">): Promise<AgentVersion>;
  /** The current version, unless one is named. */
  getAgent(request: { agentPath: string; version?: string }): Promise<AgentVersion | null>;
  listAgents(request: { tenant: string; after?: string; limit: number }): Promise<AgentVersion[]>;
}
