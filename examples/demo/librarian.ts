/** An agent that reads files over HTTP, remembers their words, and answers questions from memory. */

import { type AgentDefinition, defineAgent } from "dormouse-agents";

/** For each word, how often each file has it. */
type Index = Map<string, Map<string, number>>;

export type Request = { read: string } | { find: string };

export interface Report {
  files: number;
  words: number;
  /** For `find`: the files that have the word, most mentions first. */
  matches: { file: string; mentions: number }[];
}

export type Librarian = AgentDefinition<{ files: string[]; index: Index }, Request, Report>;

async function download(url: string): Promise<Response> {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} gave ${response.status}`);
  return response;
}

function addToIndex(index: Index, file: string, text: string): void {
  for (const word of text.toLowerCase().match(/[a-z]+/g) ?? []) {
    const counts = index.get(word) ?? new Map<string, number>();
    index.set(word, counts.set(file, (counts.get(file) ?? 0) + 1));
  }
}

/** `host` serves the files, and is all that the agent can reach. */
export const librarian = (host: string): Librarian =>
  defineAgent({
    name: "librarian",
    egress: [host],
    idleTimeout: "1s",
    state: () => ({ files: [] as string[], index: new Map() as Index }),

    // Ordinary code: nothing here knows of sleep or crashes.
    async onTask({ state }, request: Request) {
      if ("read" in request) {
        const listing = await download(`http://${host}/${request.read}/`);
        for (const file of (await listing.json()) as string[]) {
          const response = await download(`http://${host}/${file}`);
          addToIndex(state.index, file, await response.text());
          state.files.push(file);
        }
      }
      const counts = "find" in request ? state.index.get(request.find) : undefined;
      const matches = [...(counts ?? [])].map(([file, mentions]) => ({ file, mentions }));
      matches.sort((a, b) => b.mentions - a.mentions);
      return { files: state.files.length, words: state.index.size, matches };
    },
  });
