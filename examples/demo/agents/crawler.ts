import { defineAgent } from "dormouse-agents";

/** Saves every page of the site at `host`, which is all that it can reach, and hands them to the analyst. */
export const crawlerOf = (host: string) =>
  defineAgent({
    name: "crawler",
    egress: [host],
    calls: ["analyst"],
    idleTimeout: "1s",

    async onTask(ctx, firstPage: string) {
      // A set's loop also visits what is added on the way.
      const pages = new Set([firstPage]);
      for (const page of pages) {
        const response = await fetch(`http://${host}/${page}`);
        if (!response.ok) throw new Error(`${page} gave ${response.status}`);
        const html = await response.text();
        await ctx.files.write(`pages/${page}`, html);
        for (const [link] of html.matchAll(/(?<=href=")[\w-]+\.html/g)) pages.add(link);
      }
      ctx.emit("crawled", pages.size);
      return ctx.call<string>("analyst", null, { session: ctx.sessionId, files: ["pages"] });
    },
  });
