/** Traffic for the agent `crowd`, whose every answer is the size of the session's state. */

import { forEach, runLoad } from "../bench/load.ts";

export const PINNED = ["pinned-0", "pinned-1", "pinned-2"];
const LANES = 16;
const MESSAGE_BYTES = 200;

export function crowdOf(client) {
  const sizes = new Map<string, number>();
  const sessionOf = (id) => client.agent("crowd").session(id);

  /** Rejects unless the task completes, and the session has all that it was given before. */
  async function grow(id: string, bytes: number) {
    const least = (sizes.get(id) ?? 0) + bytes;
    const size = await sessionOf(id).run(bytes);
    if (!(size >= least)) throw new Error(`${id} has ${size} bytes, not ${least}`);
    sizes.set(id, Math.max(size, sizes.get(id) ?? 0));
  }

  return {
    grow,
    sessionOf,

    /** Fills the pinned sessions first, so that they are the least recently used, and then the others. */
    async fill(count: number, bytes: number) {
      const ids = [...PINNED, ...Array.from({ length: count }, (_, index) => `s${index}`)];
      // In halves, which Redis compresses at once.
      await forEach(ids, LANES, (id) => grow(id, bytes / 2).then(() => grow(id, bytes / 2)));
    },

    /** By Zipf's law: the session of rank n gets 1/n as much as the first. */
    visit: (count: number, tasks: number) =>
      runLoad({ lanes: LANES, count: tasks }, (_, index) => {
        const evenlySpread = (index * Math.SQRT2) % 1;
        return grow(`s${Math.floor((count + 1) ** evenlySpread) - 1}`, MESSAGE_BYTES);
      }),

    /** The types of a session's own events so far, each with its reason. */
    async storyOf(id: string) {
      const last = (await sessionOf(id).get()).last_event_id;
      const story = [];
      for await (const { id: position, type, data } of sessionOf(id).events()) {
        if (type.startsWith("session.")) story.push(`${type} ${data.reason ?? ""}`.trim());
        if (position >= last) break;
      }
      return story;
    },
  };
}
