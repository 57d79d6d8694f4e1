import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdtemp, rm, stat, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { writeMembers } from "../../../libs/backup/file.ts";
import { encode } from "../../../libs/protocol/codec.ts";
import { exportOf, job, membersOf, runnerSource } from "../../support/backups.ts";
import { Conversation } from "../conversation.ts";
import { type Dormouse, dormouse } from "../systems/dormouse.ts";
import { clientOf } from "../systems/dormouse-fleet.ts";
import { timed } from "../timed.ts";
import { watchPeakGrowth } from "../usage.ts";
import { type Figure, onlyDormouse } from "./workload.ts";

const COMMAND = resolve(import.meta.dirname, "../../../dist/libs/cli/main.js");
/** Not `maxRSS`, which a process inherits from its parent. */
const SAY_PEAK = `data:text/javascript,import{readFileSync}from"fs";process.on("exit",()=>console.log(readFileSync("/proc/self/status","utf8")))`;
const TURNS = 5;

/** Runs `dormouse`, and gives its time and what it and each service took in memory. */
async function measure(name: string, system: Dormouse, words: string[], expected: string): Promise<Figure> {
  const env = { ...process.env, DORMOUSE_URL: system.fleet.url, DORMOUSE_API_KEY: system.fleet.apiKey };
  const peakGrowth = watchPeakGrowth(system.processes());
  const { ms, result } = await timed(() =>
    promisify(execFile)(process.execPath, ["--import", SAY_PEAK, COMMAND, ...words], { env }),
  );
  const { gateway, "state-store": store } = peakGrowth();
  if (!(result.stdout + result.stderr).includes(expected))
    throw new Error(`dormouse ${words[0]} said ${result.stdout}${result.stderr}`);
  const command = Number(/VmHWM:\s+(\d+)/.exec(result.stdout)[1]) / 1000;
  const memory = { "command, in all": command, "gateway, growth": gateway, "state-store, growth": store };
  const size = ((await stat(words.at(-1))).size / 1e6).toFixed(0);
  return {
    name: `${words[0]} of ${name} (file: ${size} MB)`,
    value: ms,
    unit: "ms",
    targets: {},
    breakdowns: { "peak RSS MB": memory },
  };
}

/** The members of a file that has one conversation many times over. */
function* copiesOf(members, count: number) {
  const first = members.findIndex(({ kind }) => kind === "session");
  const [header, ...rest] = members.slice(first, -1);
  const raw = ({ kind, body }) => ({ kind, body: encode(body) });
  const same = rest.map(raw);
  yield* members.slice(0, first).map(raw);
  for (let index = 0; index < count; index++)
    yield* [raw({ kind: "session", body: { ...header.body, sessionId: `copy-${index}` } }), ...same];
  yield raw({ kind: "end", body: { ...members.at(-1).body, sessions: count } });
}

/** `factor` 1 is a usual size. */
const backupOf = (factor: number) =>
  onlyDormouse(async (system, scale) => {
    const folder = await mkdtemp(join(tmpdir(), "dormouse-backup-"));
    const file = join(folder, "export.tar");
    const target = (await dormouse.start(join(folder, "fleet"), {})) as Dormouse;
    const client = clientOf(system.fleet);
    const figures: Figure[] = [];
    const move = async (name: string, id: string) => {
      await client.agent("runner").session(id).hibernate();
      figures.push(await measure(name, system, ["export", "runner", id, "-o", file], "Exported 1 session"));
      figures.push(await measure(name, target, ["import", file], "Imported 1 session"));
    };
    try {
      await client.deploy({
        code: runnerSource("runner", { codeSandbox: {} }).replace("export default", "exports.default ="),
      });
      const stateMb = scale.of(6 * factor);
      const addMegabytes = job("(ctx, text) => void (ctx.state.parts ??= []).push(text)");
      for (let left = stateMb; left > 0; left -= 6) {
        const input = randomBytes(Math.min(left, 6) * 750_000).toString("base64");
        await client
          .agent("runner")
          .session("state")
          .run({ ...addMegabytes, input });
      }
      await move(`a state of ${stateMb} MB`, "state");

      const filesMb = scale.of(40 * factor);
      await client
        .agent("runner")
        .session("files")
        .files.write("large", randomBytes(filesMb * 1e6));
      await move(`a workspace of ${filesMb} MB`, "files");

      const conversation = new Conversation(system);
      for (let turn = 0; turn < TURNS; turn++) await conversation.chat();
      const count = scale.of(10_000 * factor);
      const members = await membersOf(await exportOf(client, { agent: "bench", session: conversation.id }));
      await writeFile(file, writeMembers(copiesOf(members, count)));
      const sessions = `${count.toLocaleString("en")} sessions`;
      figures.push(await measure(sessions, target, ["import", file], `Imported ${sessions}`));
      figures.push(await measure(sessions, target, ["export", "bench", "-o", file], `Exported ${sessions}`));
      return figures;
    } finally {
      await target.stop();
      await rm(folder, { recursive: true, force: true });
    }
  });

export const backup = backupOf(1);
export const largeBackup = backupOf(10);
