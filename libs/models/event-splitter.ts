const BLANK_LINE = /\n\r?\n/g;

/** Cuts a stream of server-sent events after each event. Unlike a parser it keeps every byte, as Latin-1 text. */
export class EventSplitter {
  /** What has come since the last whole event. */
  rest = "";
  /** The end of `rest`, kept apart so that a long event is searched only once. */
  #tail = "";

  push(text: string): string[] {
    const events: string[] = [];
    const searched = this.#tail + text;
    let from = 0;
    for (const match of searched.matchAll(BLANK_LINE)) {
      const end = match.index + match[0].length - this.#tail.length;
      events.push(this.rest + text.slice(from, end));
      this.rest = "";
      from = end;
    }
    this.rest += text.slice(from);
    this.#tail = (events.length > 0 ? this.rest : searched).slice(-2);
    return events;
  }
}
