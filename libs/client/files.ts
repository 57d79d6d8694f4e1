import type { FileBody, Page } from "../protocol/api.ts";
import { MAX_UPLOAD_MS } from "../transfer/upload.ts";
import { type ChangeOptions, changeBetweenTurns } from "./change.ts";
import { download } from "./download.ts";
import { RequestError } from "./errors.ts";
import { segment } from "./paths.ts";
import type { Call, CallOptions, Transport } from "./transport.ts";
import { type FileContent, knownSizeOf } from "./upload-body.ts";

/** A path in the workspace, or an entry that `list` gave, whose name need not be text. */
export type FileName = string | Pick<FileBody, "encoded_path">;

export interface ListOptions extends CallOptions {
  recursive?: boolean;
  limit?: number;
  /** The `next_cursor` of the page before. */
  cursor?: string;
}

export interface WriteOptions extends ChangeOptions {
  /** In octal. Default: `"644"`. */
  mode?: string;
  /** Default: now. */
  modifiedAt?: Date;
  /** Of a stream, in bytes, so that one that is too large is refused before it is sent. */
  size?: number;
}

/** `fetch` tells nothing of an upload's progress, so it is given the time that a link this slow would need. */
const SLOWEST_BYTES_PER_MS = 10;

function encoded(name: FileName): string {
  if (typeof name !== "string") return name.encoded_path;
  const path = name.replace(/^\/workspace(?:\/+|$)/, "");
  if (path.startsWith("/"))
    throw new RequestError("invalid_request", `the path ${JSON.stringify(name)} is outside /workspace`);
  return path.replace(/[^/]+/g, (part) => (part === "." ? part : segment("a name in a file's path", part)));
}

/** A session's workspace. Reading does not wake the session, and changes are made between its turns. */
export class Files {
  readonly #transport: Transport;
  readonly #path: string;

  constructor(transport: Transport, path: string) {
    this.#transport = transport;
    this.#path = path;
  }

  /** Use the response's `text()`, `blob()` or `body`, or cancel its `body`. */
  async read(file: FileName, { signal }: CallOptions = {}): Promise<Response> {
    return download(this.#transport, this.#urlOf(file), { query: { as: "file" }, signal });
  }

  /** All that is in a folder, as a tar archive. */
  async readTar(folder: FileName = "", { signal }: CallOptions = {}): Promise<Response> {
    return download(this.#transport, this.#urlOf(folder), { query: { as: "tar" }, signal });
  }

  /** What the path leads to, through links. */
  async stat(name: FileName, { signal }: CallOptions = {}): Promise<Exclude<FileBody, { kind: "link" }>> {
    return this.#transport.request(this.#urlOf(name), { query: { as: "entry" }, signal });
  }

  /** One page of what is in a folder. */
  async list(folder: FileName = "", { signal, ...query }: ListOptions = {}): Promise<Page<FileBody>> {
    return this.#transport.request(this.#urlOf(folder), { query: { ...query, as: "list" }, signal });
  }

  /** Resolves once the file is in the workspace, however long the turns before it take. */
  write(file: FileName, content: FileContent, options: WriteOptions = {}): Promise<void> {
    const { mode, modifiedAt, size } = options;
    const headers = size === undefined ? undefined : { "content-length": String(size) };
    const query = { mode, modified_at: modifiedAt?.toISOString() };
    return this.#change(file, { method: "PUT", query, headers, content }, options);
  }

  /** Adds all that is in a tar archive to a folder, or none of it. */
  writeTar(folder: FileName, content: FileContent, options: ChangeOptions = {}): Promise<void> {
    return this.#change(folder, { method: "PUT", query: { as: "tar" }, content }, options);
  }

  /** Removes a file, a link, or a folder with all that is in it. It need not exist. */
  remove(name: FileName, options: ChangeOptions = {}): Promise<void> {
    return this.#change(name, { method: "DELETE" }, options);
  }

  #urlOf(name: FileName): string {
    return `${this.#path}/${encoded(name)}`;
  }

  async #change(name: FileName, call: Call, options: ChangeOptions): Promise<void> {
    const size = knownSizeOf(call.content ?? "") ?? Infinity;
    const sendingMs = Math.min(size / SLOWEST_BYTES_PER_MS, MAX_UPLOAD_MS);
    await changeBetweenTurns(this.#transport, this.#urlOf(name), { ...call, sendingMs }, options);
  }
}
