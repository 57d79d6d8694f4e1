import { type Duration, toMilliseconds } from "../protocol/duration.ts";
import { MAX_UPLOAD_MS } from "../transfer/upload.ts";
import { download } from "./download.ts";
import type { CallOptions, Transport } from "./transport.ts";
import type { FileContent } from "./upload-body.ts";

export interface ExportOptions extends CallOptions {
  /** Without it, the whole tenant. */
  agent?: string;
  /** Without it, all the agent's sessions. */
  session?: string;
  /** How long to wait for each session that is at work, up to 30 seconds. Default: 5 seconds. */
  wait?: Duration;
}

export interface ImportOptions extends CallOptions {
  /** Take a file of another tenant, whose idempotency keys are then forgotten. */
  otherTenant?: boolean;
  /** Let sessions that were at work go on. Only safe if the old fleet did not. */
  resumeRunning?: boolean;
}

export interface ImportReport {
  /** `kept`: the fleet has another version of the agent, which stays the current one. */
  agents: { name: string; version: string; outcome: "deployed" | "unchanged" | "kept" }[];
  imported: number;
  /** Sessions that were there already. */
  skipped: number;
  /** Sessions and versions. `problems` has the first 100. */
  failed: number;
  /** Sessions that were at work, and are faulty until they are retried. */
  marked: number;
  /** Sessions whose event ids have changed, because a deleted one had used them. */
  renumbered: number;
  /** Messages between agents that were on their way. */
  messages: number;
  problems: { agent: string; session_id?: string; code: string; message: string }[];
  missing_secrets: string[];
}

export class Backups {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** The response's body is the file. Reading it fails if the export does. */
  export({ agent, session, wait, signal }: ExportOptions = {}): Promise<Response> {
    const query = { agent, session, wait: wait === undefined ? undefined : `${toMilliseconds(wait)}ms` };
    return download(this.#transport, "/v1/export", { query, signal });
  }

  /** Never overwrites a session, so a repeat goes on where the last stopped. */
  import(file: FileContent, { otherTenant, resumeRunning, signal }: ImportOptions = {}): Promise<ImportReport> {
    const query = { other_tenant: otherTenant, resume_running: resumeRunning };
    return this.#transport.request("/v1/import", {
      method: "POST",
      query,
      content: file,
      sendingMs: MAX_UPLOAD_MS,
      signal,
    });
  }
}
