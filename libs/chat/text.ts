export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Gives `undefined` for anything but a JSON object. */
export function parseObject(json: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(json);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** The text of a message's content, which is a string or a list of parts. */
export function textOf(content: unknown): string {
  if (Array.isArray(content)) return content.map((part) => textOf(part?.text)).join("");
  return typeof content === "string" ? content : "";
}

/** Tells the model how much it is missing. Providers refuse half a surrogate pair, so none is left. */
export function shorten(text: string, length: number): string {
  const excess = text.length - length;
  return (excess > 0 ? `${text.slice(0, length)}\n[${excess} more characters were cut]` : text).toWellFormed();
}
