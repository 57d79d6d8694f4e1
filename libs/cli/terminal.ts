/** Control characters other than tab and line ends, and the marks that reorder what a terminal shows. */
const UNSAFE = /(?![\t\n]|\r\n)[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** Writes them as JSON does, so JSON text keeps its meaning. */
export const neutralise = (text: string): string =>
  text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);

export function print(text: string): void {
  process.stdout.write(`${neutralise(text)}\n`);
}

export function printError(text: string): void {
  process.stderr.write(`${neutralise(text)}\n`);
}

export const printJson = (value: unknown): void => print(JSON.stringify(value ?? null, null, 2));
