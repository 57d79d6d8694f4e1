/** A shorter key is a stand-in such as "none", which may well occur inside a word. */
const SHORTEST_REAL_KEY = 8;
/** As in `sk-proj-****abcd`. */
const MASKED_KEY = String.raw`[\w-]{1,16}\*{4,256}[\w-]{1,8}`;

function patternsOf(key: string): string[] {
  const inJson = JSON.stringify(key).slice(1, -1);
  const spellings = new Set([inJson.replaceAll("/", "\\/"), inJson, encodeURIComponent(key), key]);
  const patterns = [...spellings].map((spelling) => spelling.replace(/\W/g, "\\$&"));
  return key.length < SHORTEST_REAL_KEY ? patterns.map((pattern) => `(?<!\\w)${pattern}(?!\\w)`) : patterns;
}

/** Gives a function that takes these keys out of a provider's error. */
export function redactorOf(keys: string[]): (text: string) => string {
  // Longest first, since one key may begin with another.
  const patterns = keys.toSorted((a, b) => b.length - a.length).flatMap(patternsOf);
  const quotedKey = new RegExp([...patterns, MASKED_KEY].join("|"), "g");
  return (text) => text.replace(quotedKey, "[redacted]");
}
