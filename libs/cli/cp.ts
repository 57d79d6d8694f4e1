import { DormouseError } from "../protocol/errors.ts";
import { connect, type Target } from "./connect.ts";
import { copyIn } from "./cp-in.ts";
import { copyOut } from "./cp-out.ts";
import { Progress } from "./cp-progress.ts";

interface Copy {
  agent: string;
  session: string;
  source: string;
  target: string;
}

const LOCAL_PROBLEMS: Record<string, string> = {
  ENOENT: "there is no such file or folder",
  ENOTDIR: "part of the path is not a folder",
  EISDIR: "it is a folder",
  EACCES: "permission is denied",
  ENOSPC: "the disk is full",
};

export async function cp({ agent, session, source, target }: Copy, flags: Target): Promise<void> {
  const isOut = source.startsWith(":");
  if (isOut === target.startsWith(":")) {
    const example = "`notes.txt :notes.txt` copies a file in, and `:notes.txt .` copies it out";
    throw new DormouseError(
      "invalid_request",
      `one of the two paths must start with ":", for the workspace: ${example}`,
    );
  }
  const { files } = connect(flags).agent(agent).session(session);
  const progress = new Progress();
  try {
    if (isOut) await copyOut(files, source.slice(1), target, progress);
    else await copyIn(files, source, target.slice(1), progress);
  } catch (error) {
    progress.clear();
    const { code = "", path, dest = path } = error as NodeJS.ErrnoException & { dest?: string };
    const problem = dest && LOCAL_PROBLEMS[code];
    throw problem ? new DormouseError("invalid_request", `cannot use ${JSON.stringify(dest)}: ${problem}`) : error;
  }
}
