import type { Address } from "./address.ts";

export const FORMAT_VERSION = 1;

export const STREAMS = { tasks: "DORMOUSE_TASKS", results: "DORMOUSE_RESULTS", lifecycle: "DORMOUSE_LIFECYCLE" };

/** Subjects for any program. The tenant is a token of each, so NATS permissions can confine one. */
export const publicSubjects = {
  tasks: (partition: number | "*", address: Address) => `dormouse.tasks.${partition}.${address}`,
  results: (address: Address) => `dormouse.results.${address}`,
  events: (address: Address) => `dormouse.events.${address}`,
  rejected: (address: Address) => `dormouse.rejected.${address}`,
  lifecycle: (address: Address) => `dormouse.lifecycle.${address}`,
  receipts: (tenant: string, token: string) => `dormouse.receipts.${tenant}.${token}`,
  /** Followed by `<address>.<blob id>.<chunk index>`. */
  blobs: (verb: "put" | "get") => `dormouse.blobs.${verb}`,
};

const INTERNAL = `dormouse.internal.v${FORMAT_VERSION}`;

export const subjects = {
  store: `${INTERNAL}.store`,
  monitor: `${INTERNAL}.monitor`,
  /** Any node; for work that belongs to no session. */
  anyNode: `${INTERNAL}.nodes`,
  node: (id: string) => `${INTERNAL}.node.${id}`,
  scheduler: (id: string) => `${INTERNAL}.scheduler.${id}`,
  /** Which scheduler serves which partitions. */
  owners: `${INTERNAL}.owners`,
  gateway: (id: string) => `${INTERNAL}.gateway.${id}`,
  replies: (id: string) => `${INTERNAL}.replies.${id}`,
  heartbeats: `${INTERNAL}.heartbeats`,
  reports: `${INTERNAL}.reports`,
  /** Asks every service to report now. */
  rollCall: `${INTERNAL}.roll-call`,
  taskAcks: (id: string) => `${INTERNAL}.task-acks.${id}`,
  acks: (id: string) => `${INTERNAL}.acks.${id}`,
  deploys: `${INTERNAL}.deploys`,
  /** Asks the state-stores to announce a session's commits for a while. */
  watches: `${INTERNAL}.watches`,
  /** Each durable entry of a session. Only a hint: the journal is the truth. */
  commits: (address: Address) => `${INTERNAL}.commits.${address}`,
};

/** One token of a subject that a caller may choose. */
export const SUBJECT_TOKEN = /^[A-Za-z0-9_-]{1,128}$/;
