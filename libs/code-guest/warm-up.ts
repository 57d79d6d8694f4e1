import { digestOf } from "../protocol/task-key.ts";
import type { FileChange } from "../protocol/workspace.ts";
import type { Census } from "./census.ts";
import { Supervisor } from "./supervisor.ts";

const PATH = "warm-up";

/** Restores a file, runs a command and scans, so that a session's first command finds the code compiled and pipes made. */
export async function warmUp(census: Census): Promise<void> {
  const { handlers } = new Supervisor(census, () => {});
  const data = Buffer.from(PATH);
  const file: FileChange = [
    PATH,
    { kind: "file", mode: 0o644, mtime: 0, pieces: [[digestOf(data), data.length, "", 0]] },
  ];
  handlers.place({ changes: [file] });
  handlers.write({ parts: [[PATH, 0, data]] });
  await handlers.seal({});
  await handlers.run({ launch: { command: "echo" }, stdout: 1, stderr: 2 });
  await handlers.scan({ maxFiles: Number.POSITIVE_INFINITY, holdBack: true });
  handlers.read({ ranges: [[PATH, 0, data.length]] });
  handlers.place({ changes: [[PATH, null]] });
  await handlers.seal({});
}
