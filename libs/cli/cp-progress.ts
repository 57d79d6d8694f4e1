import { printError } from "./terminal.ts";

const REDRAW_MS = 100;

function sizeText(bytes: number): string {
  const [unit, scale] = bytes >= 1e6 ? ["MB", 1e6] : ["kB", 1e3];
  return bytes < 1e3 ? `${bytes} B` : `${(bytes / scale).toFixed(1)} ${unit}`;
}

/** One line on a terminal, and nothing anywhere else. */
export class Progress {
  #bytes = 0;
  #total: number | undefined;
  #note = "";
  #timer: NodeJS.Timeout | undefined;

  /** Again for each try. */
  start(total?: number): void {
    [this.#bytes, this.#total, this.#note] = [0, total, ""];
    if (process.stderr.isTTY) this.#timer ??= setInterval(() => this.#draw(), REDRAW_MS).unref();
  }

  async *count(content: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    for await (const data of content) {
      this.#bytes += data.length;
      yield data;
    }
  }

  sent(): void {
    this.#note = ", waiting for the session";
  }

  warn(text: string): void {
    this.#erase();
    printError(`warning: ${text}`);
  }

  clear(): void {
    this.#erase();
    clearInterval(this.#timer);
  }

  finish(destination: string): void {
    this.clear();
    if (this.#timer) printError(`Copied ${sizeText(this.#bytes)} to ${JSON.stringify(destination)}`);
  }

  #draw(): void {
    const total = this.#total ? ` of ${sizeText(this.#total)}` : "";
    this.#erase();
    process.stderr.write(sizeText(this.#bytes) + total + this.#note);
  }

  #erase(): void {
    if (this.#timer) process.stderr.write("\r\x1b[K");
  }
}
