/** Each way to write and read a file of a session of the agent `computer`. */

import { request } from "undici";
import { dormouseCommand } from "./interfaces.ts";
import { type DormouseComputers, SESSIONS } from "./systems/dormouse-computers.ts";
import { clientOf } from "./systems/dormouse-fleet.ts";

interface FileAccess {
  write(path: string, content: string): Promise<unknown>;
  read(path: string): Promise<unknown>;
}

/** A PUT if there is a body, and otherwise a GET. Gives the answer's body, unread. */
export async function requestFile({ fleet }: DormouseComputers, session: string, path: string, body?: string | Buffer) {
  const method = body ? "PUT" : "GET";
  const headers = { authorization: `Bearer ${fleet.apiKey}` };
  const answer = await request(`${fleet.url}${SESSIONS}/${session}/files/${path}`, { method, headers, body });
  if (answer.statusCode === 200) return answer.body;
  throw new Error(`${method} ${path} gave ${answer.statusCode}: ${await answer.body.text()}`);
}

export const FILE_INTERFACES: Record<string, (system: DormouseComputers, session: string) => FileAccess> = {
  "a task with ctx.files": ({ task }, session) => ({
    write: (path, content) => task(session, { path, content }),
    read: (path) => task(session, { path }),
  }),

  HTTP: (system, session) => ({
    write: async (path, content) => (await requestFile(system, session, path, content)).text(),
    read: async (path) => (await requestFile(system, session, path)).text(),
  }),

  "typed client"({ fleet }, session) {
    const { files } = clientOf(fleet).agent("computer").session(session);
    return {
      write: (path, content) => files.write(path, content),
      read: async (path) => (await files.read(path)).text(),
    };
  },

  "dormouse cp": ({ fleet }, session) => ({
    write: (path, content) => dormouseCommand(fleet, ["cp", "computer", session, "-", `:${path}`], content),
    read: (path) => dormouseCommand(fleet, ["cp", "computer", session, `:${path}`, "-"]),
  }),
};
