/**
 * Finds the members of a JSON object without building its values, since a prompt may be megabytes of which only the
 * model's name matters. Text here is bytes read as Latin-1, so that its offsets are those of the bytes.
 */

export interface Span {
  start: number;
  end: number;
}

const [QUOTE, BACKSLASH, COMMA, COLON, OPEN_BRACE, CLOSE_BRACE, OPEN_BRACKET, CLOSE_BRACKET] = Buffer.from('"\\,:{}[]');
const MAX_MEMBERS = 1000;

/** The offset of the quote that ends the string opened at `start`, or the text's length. */
export function closingQuote(text: string, start: number): number {
  for (let at = text.indexOf('"', start + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let before = at - 1;
    while (text.charCodeAt(before) === BACKSLASH) before--;
    if ((at - before) % 2 === 1) return at;
  }
  return text.length;
}

/** Where each member's value lies. Throws a SyntaxError if the outline is wrong; values are not checked. */
export function outline(text: string, onString: (start: number, end: number) => void): Map<string, Span> {
  const opening = /^\s*\{/.exec(text)?.[0].length;
  if (!opening) throw new SyntaxError("it does not start with {");
  const members = new Map<string, Span>();
  let memberStart = opening;
  let colon = 0;

  function endMember(end: number): void {
    const name = colon > memberStart && JSON.parse(text.slice(memberStart, colon));
    if (typeof name !== "string") throw new SyntaxError(`a name is missing at byte ${memberStart}`);
    // The provider might read the one that we did not.
    if (members.has(name)) throw new SyntaxError(`the name at byte ${memberStart} is repeated`);
    if (members.size === MAX_MEMBERS) throw new SyntaxError(`it has over ${MAX_MEMBERS} members`);
    members.set(name, { start: colon + 1, end });
    memberStart = end + 1;
  }

  let depth = 1;
  let at = opening;
  for (; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      const start = at;
      at = closingQuote(text, at);
      onString(start + 1, at);
    } else if (code === OPEN_BRACE || code === OPEN_BRACKET) depth++;
    else if (code === CLOSE_BRACE || code === CLOSE_BRACKET) {
      if (--depth === 0) break;
    } else if (depth === 1 && code === COLON) colon = at;
    else if (depth === 1 && code === COMMA) endMember(at);
  }
  if (text.slice(at).trimEnd() !== "}") throw new SyntaxError("it does not end with its }");
  if (text.slice(opening, at).trim()) endMember(at);
  return members;
}
