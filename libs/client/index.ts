/** `dormouse-agents/client`. Browsers load it: nothing under here may import from Node. */

export type * from "../protocol/api.ts";
export type { Backups, ExportOptions, ImportOptions, ImportReport } from "./backup.ts";
export type { ChangeOptions } from "./change.ts";
export {
  type AgentClient,
  Client,
  type PageOptions,
  type RollbackOptions,
  type SessionPageOptions,
  type TaskOptions,
} from "./client.ts";
export { RequestError, TaskFailedError } from "./errors.ts";
export type { EventOptions } from "./events.ts";
export type { FileName, Files, ListOptions, WriteOptions } from "./files.ts";
export type { Sender } from "./sender.ts";
export type { Point, SendOptions, Session, SignalOptions } from "./session.ts";
export type { CallOptions, ClientOptions } from "./transport.ts";
export type { FileContent } from "./upload-body.ts";
