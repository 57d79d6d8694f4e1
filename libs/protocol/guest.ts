/** What a node and an agent sandbox say to each other. The node trusts none of it. */

import type { Address } from "./address.ts";
import type { TaskError } from "./api.ts";
import type { Limits } from "./limits.ts";
import type { Ask, GuestRecord, ResponsePart, Scope, Took, TurnRecord } from "./records.ts";
import type { Secret } from "./store.ts";

export interface HttpRequest {
  method: string;
  url: string;
  headers: [string, string][];
  body?: Uint8Array;
}

export interface RunTurn {
  type: "run";
  turn: number;
  address: Address;
  sessionId: string;
  taskId: string;
  input: Uint8Array;
  /** Left out when the sandbox still has the session's state from its last turn. */
  state?: Uint8Array[];
  /** Left out for the first. */
  stateVersion?: number;
  history: TurnRecord[];
}

/** `more`: the last write has left, so the next may come. */
export type SocketEvent = { type: "socket"; socket: number } & (
  | { event: "connect" | "more" | "end" }
  | { event: "data"; data: Uint8Array }
  | { event: "error"; code: string; message: string }
);

/** Each side sends one piece of data and then waits for the other's `more`. */
export type SocketCommand = { type: "socket"; socket: number } & (
  | /** `turn` is 0 for a resource's socket, which outlives turns. */
  { command: "connect"; turn: number; host: string; port: number }
  | { command: "write"; data: Uint8Array }
  | { command: "more" | "end" | "close" }
);

export type ToGuest =
  /** `watch`: report on stderr where the code is whenever it stops yielding. */
  | { type: "load"; code: string; limits: Limits; watch: boolean }
  /** Evaluate the bundle once and describe its default export. */
  | { type: "inspect" }
  | RunTurn
  | { type: "part"; turn: number; effect: number; part: ResponsePart }
  /** End the turn with this error, keeping its changes. */
  | { type: "fail"; turn: number; error: TaskError }
  /** Abandon the turn and report nothing more. */
  | { type: "stop"; turn: number }
  | { type: "forget"; address: Address }
  | SocketEvent
  /** Sent only for an agent that has secrets, and again whenever they change. */
  | { type: "secrets"; granted: Secret[] }
  | { type: "masked"; id: number; data: Uint8Array }
  /** Give back the memory that is no longer in use. */
  | { type: "collect" }
  | { type: "ping" };

export interface TurnEnd {
  type: "end";
  output?: Uint8Array;
  error?: TaskError;
  change?: Uint8Array;
  /** The whole state, when that has become cheaper to load than its differences. */
  whole?: Uint8Array;
  /** Set when the state has become of another version. */
  stateVersion?: number;
  hibernate?: true;
}

export interface FetchMessage {
  type: "fetch";
  effect: number;
  scope: Scope;
  hash: string;
  request: HttpRequest;
}

export interface AskMessage {
  type: "ask";
  effect: number;
  scope: Scope;
  hash: string;
  ask: Ask;
  /** The input of a call. */
  data?: Uint8Array;
}

/** The code has nothing to do until one of its waits is answered. */
export interface WaitingMessage {
  type: "waiting";
  /** How many parts this run has been sent: if the node has sent more, this is out of date. */
  parts: number;
  /** When its first plain timer falls due. */
  until?: number;
  /** It is listening to a response, which leaving the sandbox would cut. */
  pinned?: true;
  /** Added by the node. */
  ranMs?: number;
}

export type TurnMessage =
  | GuestRecord
  | FetchMessage
  | AskMessage
  | WaitingMessage
  | { type: "abort"; effect: number }
  | Took
  /** A run that was given a history has played it, and goes on from here. */
  | { type: "replayed" }
  /** Ends the task that this `receive` was answered with. */
  | { type: "reply"; effect: number; data?: Uint8Array; error?: TaskError }
  | TurnEnd;

/** It goes the way of a turn's messages until it leaves the sandbox, as a side message. */
export interface Telemetry {
  type: "telemetry";
  request: HttpRequest;
}

/** What passes the journal by. */
export type SideMessage =
  | SocketCommand
  | (Telemetry & { turn: number })
  /** Asks for a step's result with the secrets taken out, as the journal will have it. */
  | { type: "mask"; id: number; data: Uint8Array }
  /** An error that belongs to no turn. */
  | { type: "warning"; text: string };

export type ControlMessage =
  | SideMessage
  | { type: "pong" }
  /** `definition` is JSON, in which each function is the text "function". */
  | { type: "inspected"; definition?: string; error?: TaskError };

/** A turn's number and its message; control messages go with 0. */
export type FromGuest = [turn: number, message: TurnMessage | ControlMessage];

const CONTROL_TYPES = new Set(["socket", "telemetry", "mask", "warning", "pong", "inspected"]);

export const isControlMessage = (message: FromGuest[1]): message is ControlMessage => CONTROL_TYPES.has(message.type);

/** The file name that stack traces give the bundle. */
export const BUNDLE_FILE = "dormouse:bundle";
/** Starts the stderr line on which a watched sandbox gives its stack, as JSON. */
export const STACK_MARK = "dormouse-stack ";

export const MAX_URL_LENGTH = 32 * 1024;
export const MAX_NAME_LENGTH = 256;
/** For a log line, and an error's message or stack. Longer text is cut. */
export const MAX_TEXT_LENGTH = 16 * 1024;
/** Numbers in one `read` record. */
export const MAX_CLOCK_LENGTH = 4096;

export const MAX_SOCKET_WRITE_BYTES = 64 * 1024;
export const MAX_TELEMETRY_BYTES = 1024 * 1024;

/** Of a signal or a schedule. */
export const LABEL = /^[^\p{Cc}\p{Cs}]{1,256}$/u;
export const LABEL_RULE = "1 to 256 characters, none of them a control character";

/** An event's type must fit on an SSE line and must not pass for one of the runtime's. */
export const EVENT_TYPE = /^(?!(?:task|session|output)\.)[^\p{Cc}\p{Cs}\s]{1,128}$/u;

/** What the unknown outcome of a step closes. A request's route never starts so. */
export const STEP_ROUTE = "step: ";

/** Method, origin and path: what an unknown outcome closes, and what requests are stored against. */
export function routeOf(method: string, url: string): string {
  const query = url.indexOf("?");
  return `${method} ${query < 0 ? url : url.slice(0, query)}`;
}
