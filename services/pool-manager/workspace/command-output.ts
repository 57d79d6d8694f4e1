import { PassThrough } from "node:stream";
import type { Mask } from "../../../libs/host/mask.ts";
import { type CommandPart, OUTPUT_STREAMS, type OutputStream } from "../../../libs/protocol/jobs.ts";
import { ARTIFACTS, type FileChange, type Piece } from "../../../libs/protocol/workspace.ts";
import { type Packs, PackWriter } from "../../../libs/workspace/packs.ts";

/** Output that comes within this time is one part, and so one record. */
const GATHER_MS = 20;

export interface OutputOptions {
  maxOutput: number;
  artifactBytes: number;
  /** Tells this command's artifacts from all others of its session. */
  name: string;
  packs: Packs;
  mask: Mask | undefined;
  /** For output that is streamed. */
  onPart: ((part: CommandPart) => void) | undefined;
  /** A stream has passed `artifactBytes`. */
  onFlood(): void;
}

interface Artifact {
  input: PassThrough;
  stored: Promise<Piece[]>;
}

interface Stream {
  bytes: number;
  head: Uint8Array[];
  /** How many of the head's pieces have left in parts. */
  sent: number;
  mask: ReturnType<Mask["stream"]> | undefined;
  artifact?: Artifact;
}

/** One command's output: its start for the journal, and all of a longer stream for an artifact. */
export class CommandOutput {
  /** The agent has been given some of it. */
  shown = false;
  flooded = false;
  readonly #options: OutputOptions;
  readonly #streams: Record<OutputStream, Stream>;
  #timer: NodeJS.Timeout | undefined;

  constructor(options: OutputOptions) {
    const stream = (): Stream => ({ bytes: 0, head: [], sent: 0, mask: options.mask?.stream() });
    this.#options = options;
    this.#streams = { stdout: stream(), stderr: stream() };
  }

  /** Gives a promise when no more should come until that resolves. */
  readonly take = (name: OutputStream, data: Uint8Array): void | Promise<void> => {
    const stream = this.#streams[name];
    return this.#add(stream, stream.mask?.(data, false) ?? data);
  };

  /** Resolves once the artifacts are durable, with the last part and the changes that name them. */
  async finish(): Promise<{ part: CommandPart; changes: FileChange[] }> {
    for (const stream of Object.values(this.#streams))
      if (stream.mask) await this.#add(stream, stream.mask(undefined, true));
    const part = this.#takePart();
    const changes: FileChange[] = [];
    for (const name of OUTPUT_STREAMS) {
      const { artifact } = this.#streams[name];
      if (!artifact) continue;
      artifact.input.end();
      const path = `${ARTIFACTS}/${this.#options.name}.${name}`;
      changes.push([path, { kind: "file", mode: 0o444, mtime: Date.now(), pieces: await artifact.stored }]);
      part.artifacts = { ...part.artifacts, [name]: path };
    }
    return { part, changes };
  }

  discard(): void {
    clearTimeout(this.#timer);
    for (const { artifact } of Object.values(this.#streams)) artifact?.input.destroy();
  }

  #add(stream: Stream, offered: Uint8Array): void | Promise<void> {
    const { maxOutput, artifactBytes, onPart, onFlood } = this.#options;
    const data = offered.subarray(0, Math.max(maxOutput, artifactBytes) - stream.bytes);
    if (data.length < offered.length && !this.flooded) {
      this.flooded = true;
      onFlood();
    }
    const room = Math.max(0, maxOutput - stream.bytes);
    stream.bytes += data.length;
    if (room > 0 && data.length > 0) {
      // A copy, since a view would keep the whole of what was read with it.
      stream.head.push(Buffer.from(data.subarray(0, room)));
      if (onPart) this.#timer ??= setTimeout(() => this.#show(onPart), GATHER_MS);
    }
    if (data.length <= room) return;
    stream.artifact ??= this.#openArtifact(stream.head);
    const { input } = stream.artifact;
    // A failed upload ends the stream, and is reported by `finish`.
    if (input.destroyed) return;
    return new Promise((resolve) => {
      input.once("close", resolve).write(data.subarray(room), () => {
        input.off("close", resolve);
        resolve();
      });
    });
  }

  #openArtifact(head: Uint8Array[]): Artifact {
    const input = new PassThrough();
    input.write(Buffer.concat(head));
    const writer = new PackWriter(this.#options.packs);
    const stored = writer.addFile(input).then((pieces) => writer.finish().then(() => pieces));
    stored.catch(() => {});
    return { input, stored };
  }

  #show(onPart: (part: CommandPart) => void): void {
    this.shown = true;
    onPart(this.#takePart());
  }

  #takePart(): CommandPart {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const part: CommandPart = {};
    for (const name of OUTPUT_STREAMS) {
      const stream = this.#streams[name];
      if (stream.sent < stream.head.length) part[name] = Buffer.concat(stream.head.slice(stream.sent));
      stream.sent = stream.head.length;
    }
    return part;
  }
}
