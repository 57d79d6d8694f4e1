import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { basename, join } from "node:path";
import { Marked } from "marked";

const REPOSITORY = join(import.meta.dirname, "../..");
const FILES = ["README.md", ...readdirSync(join(REPOSITORY, "docs")).map((name) => `docs/${name}`)];
export const FIRST_PAGE = "README.html";

/** With what the Markdown's parser found in it, to check the analysis of its HTML against. */
interface Page {
  html: string;
  links: Set<string>;
  examples: number;
  requests: number;
}

const nameOf = (file: string): string => `${basename(file, ".md")}.html`;

function render(file: string, names: Set<string>): Page {
  const page: Page = { html: "", links: new Set(), examples: 0, requests: 0 };
  const marked = new Marked({
    walkTokens(token) {
      if (token.type === "code") page.examples++;
      if (token.type !== "link") return;
      const target = nameOf(token.href.replace(/#.*/, ""));
      if (!names.has(target)) return;
      token.href = target;
      page.links.add(target);
    },
  });
  page.html = marked.parse(readFileSync(join(REPOSITORY, file), "utf8"), { async: false });
  return page;
}

/** The manual as a web site. It counts requests, so it is a witness that owes nothing to the fleet. */
export class Site {
  /** Those that links lead to from the first. */
  readonly pages = new Map<string, Page>();
  readonly #server = createServer(({ url = "" }, response) => {
    const page = this.pages.get(url.slice(1));
    if (page) page.requests++;
    response.writeHead(page ? 200 : 404, { "content-type": "text/html; charset=utf-8" }).end(page?.html);
  });

  constructor() {
    const files = new Map(FILES.filter((file) => file.endsWith(".md")).map((file) => [nameOf(file), file]));
    const reached = new Set([FIRST_PAGE]);
    for (const name of reached) {
      const page = render(files.get(name) as string, new Set(files.keys()));
      this.pages.set(name, page);
      for (const link of page.links) reached.add(link);
    }
  }

  /** Gives its host and port. */
  async open(): Promise<string> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return `127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  close(): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  /** How many other pages link to this one. */
  linksTo(name: string): number {
    return [...this.pages].filter(([other, { links }]) => other !== name && links.has(name)).length;
  }
}
