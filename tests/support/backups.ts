import { execFile } from "node:child_process";
import { resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { readMembers, writeMembers } from "../../libs/backup/file.ts";
import { decode, encode } from "../../libs/protocol/codec.ts";

const COMMAND = resolve(import.meta.dirname, "../../dist/libs/cli/main.js");

/** The source of an agent that runs whatever function it is sent. That gets `ctx`, its input and the agent's `label`. */
export const runnerSource = (name, settings = {}, label = 1, more = "") => `export default {
  ...${JSON.stringify({ name, ...settings })}, ${more}
  onTask: (ctx, { code, input }) => (0, eval)(code)(ctx, input, ${label}),
};`;

export const job = (code, input?) => ({ code: String(code), input });

/** Runs `dormouse` against a fleet. */
export const dormouse = ({ fleet }, ...args) =>
  new Promise((done) => {
    const env = { ...process.env, DORMOUSE_URL: fleet.url, DORMOUSE_API_KEY: fleet.apiKey };
    execFile(process.execPath, [COMMAND, ...args], { env }, (error, stdout, stderr) =>
      done({ code: error?.code ?? 0, stdout, stderr }),
    );
  });

export const exportOf = async (client, options?) =>
  Buffer.from(await (await client.backups.export(options)).arrayBuffer());

export async function membersOf(file) {
  const members = [];
  for await (const { kind, body } of readMembers([file])) members.push({ kind, body: decode(body) });
  return members;
}

/** With checksums that are right. */
export const fileOf = (members) =>
  buffer(writeMembers(members.map(({ kind, body }) => ({ kind, body: encode(body) }))));

export const recordsIn = (members) =>
  members.flatMap(({ kind, body }) => (kind === "journal" ? body.entries.flatMap(({ records }) => records) : []));

/** A session's events up to this id. */
export async function eventsTo(session, lastId) {
  const events = [];
  for await (const event of session.events()) if (events.push(event) && event.id >= lastId) break;
  return events;
}
