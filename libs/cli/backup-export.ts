import { open, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { writeMembers } from "../backup/file.ts";
import type { Duration } from "../protocol/duration.ts";
import { DormouseError } from "../protocol/errors.ts";
import { bytesOfText } from "../protocol/file-path.ts";
import { CheckedFile, reportProblems, warnIf } from "./backup-summary.ts";
import { connect, type Target } from "./connect.ts";
import { Progress } from "./cp-progress.ts";
import { orMissing, saveFile } from "./cp-save.ts";
import { printError } from "./terminal.ts";

/** It holds all that the sessions know. */
const PRIVATE = 0o600;
const WRITE_BYTES = 256 * 1024;

interface Options extends Target {
  output: string;
  wait?: Duration;
}

/** Most members are tiny, and each write is a trip to another thread. */
async function* joined(content: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let parts: Uint8Array[] = [];
  let bytes = 0;
  for await (const part of content) {
    parts.push(part);
    bytes += part.length;
    if (bytes < WRITE_BYTES) continue;
    yield Buffer.concat(parts);
    [parts, bytes] = [[], 0];
  }
  yield Buffer.concat(parts);
}

async function sync(path: string): Promise<void> {
  const handle = await open(path);
  await handle.sync().finally(() => handle.close());
}

async function assertWritable(output: string): Promise<void> {
  const refuse = (problem: string): DormouseError => new DormouseError("invalid_request", problem);
  if (output === "-") {
    if (process.stdout.isTTY) throw refuse("an export is not text: name a file, or pipe it to a program");
  } else if ((await orMissing(stat(output)))?.isFile() === false) {
    throw refuse(`${output} is not a plain file: to write to a pipe or a device, use - and redirect`);
  } else if (!(await orMissing(stat(dirname(output))))) throw refuse(`there is no folder ${dirname(output)}`);
}

export async function exportTo(
  agent: string | undefined,
  session: string | undefined,
  options: Options,
): Promise<void> {
  const { output, wait } = options;
  await assertWritable(output);
  const response = await connect(options).backups.export({ agent, session, wait });
  const file = new CheckedFile();
  const progress = new Progress();
  progress.start();
  try {
    const content = joined(writeMembers(file.members(progress.count(response.body as AsyncIterable<Uint8Array>))));
    if (output === "-") await pipeline(content, process.stdout, { end: false });
    else {
      await saveFile(bytesOfText(output), { mode: PRIVATE, mtime: Date.now(), content });
      await Promise.all([sync(output), sync(dirname(output))]);
    }
  } finally {
    progress.clear();
  }
  const { running, missing } = file.summary;
  printError(`Exported ${file.contents}`);
  warnIf(running, "session", "had a turn to run: an import marks such a one as faulty until it is retried");
  warnIf(missing, "stored object", "could not be found: artifacts that have expired, or damage to the storage");
  reportProblems(file.summary);
}
