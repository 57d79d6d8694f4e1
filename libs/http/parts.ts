import type { ResponsePart } from "../protocol/records.ts";

/** Joins all that a response gains in one turn of the event loop into one part, since each part is a journal record. */
export class PartWriter {
  private readonly onPart: (part: ResponsePart) => void;
  private next: ResponsePart = {};
  private chunks: Uint8Array[] = [];
  private holds = 0;
  private ended = false;
  private flushing: NodeJS.Immediate | undefined;

  constructor(onPart: (part: ResponsePart) => void) {
    this.onPart = onPart;
  }

  /** Nothing more will be taken. */
  get isEnded(): boolean {
    return this.ended;
  }

  add({ data, ...fields }: ResponsePart): void {
    if (this.ended) return;
    Object.assign(this.next, fields);
    if (data) this.chunks.push(data);
    this.ended = fields.done === true;
    this.schedule();
  }

  /** Keeps the part open, unless it ends, until the result is called: for data that is here but not yet decoded. */
  hold(): () => void {
    this.holds++;
    return () => {
      this.holds--;
      if (!this.ended) this.schedule();
    };
  }

  /** No part comes after this. */
  cancel(): void {
    this.ended = true;
    clearImmediate(this.flushing);
  }

  private schedule(): void {
    this.flushing ??= setImmediate(() => this.flush());
  }

  private flush(): void {
    this.flushing = undefined;
    if (this.holds > 0 && !this.ended) return;
    const part = this.next;
    if (this.chunks.length > 0) part.data = Buffer.concat(this.chunks);
    this.next = {};
    this.chunks = [];
    if (part.head || part.data || part.done) this.onPart(part);
  }
}
