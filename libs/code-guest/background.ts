import { type Calls, TAIL_BYTES } from "../protocol/code-guest.ts";
import { DormouseError } from "../protocol/errors.ts";
import type { Launch } from "../protocol/workspace.ts";
import { stopTree } from "./kill.ts";
import type { OutputPipe } from "./pipes.ts";
import { isOutOfProcesses, type Shell, type Shells } from "./shell.ts";

const MAX_NAMES = 128;

interface Started {
  shell: Shell;
  exitCode?: number;
  stdout: () => Buffer;
  stderr: () => Buffer;
}

function tailOf(pipe: OutputPipe): () => Buffer {
  let chunks: Buffer[] = [];
  let added = 0;
  const trim = (): Buffer => {
    const tail = Buffer.concat(chunks).subarray(-TAIL_BYTES);
    [chunks, added] = [[tail], 0];
    return tail;
  };
  pipe.reader.on("data", (data: Buffer) => {
    added += data.length;
    if (chunks.push(data) > 256 || added > TAIL_BYTES) trim();
  });
  return () => {
    pipe.flush();
    return trim();
  };
}

/** The processes that outlive their request, by name. */
export class Background {
  readonly #shells: Shells;
  readonly #started = new Map<string, Started>();
  readonly #queues = new Map<string, Promise<unknown>>();

  constructor(shells: Shells) {
    this.#shells = shells;
  }

  spawn(name: string, launch: Launch): Promise<void> {
    return this.#inTurn(name, async () => {
      await this.#stop(name);
      this.#started.delete(name);
      this.#makeRoom();
      const shell = await this.#shells.start(launch, false).catch((error) => {
        if (!isOutOfProcesses(error)) throw error;
        throw new DormouseError("limit_exceeded", "the code sandbox is at the limit codeSandbox.processes");
      });
      const started: Started = { shell, stdout: tailOf(shell.stdout), stderr: tailOf(shell.stderr) };
      this.#started.set(name, started);
      void shell.exitCode.then((exitCode) => Object.assign(started, { exitCode }));
    });
  }

  inspect(name: string): Calls["inspect"][1] {
    const started = this.#started.get(name);
    return started ? { exitCode: started.exitCode, stdout: started.stdout(), stderr: started.stderr() } : null;
  }

  stop(name: string): Promise<void> {
    return this.#inTurn(name, () => this.#stop(name));
  }

  async #stop(name: string): Promise<void> {
    const shell = this.#started.get(name)?.shell;
    if (!shell) return;
    await stopTree(this.#shells.census, shell.job);
    await shell.exitCode;
  }

  /** Forgets the oldest that has ended. */
  #makeRoom(): void {
    if (this.#started.size < MAX_NAMES) return;
    const ended = [...this.#started].find(([, { exitCode }]) => exitCode !== undefined);
    if (!ended)
      throw new DormouseError("limit_exceeded", `a code sandbox runs at most ${MAX_NAMES} background processes`);
    this.#started.delete(ended[0]);
  }

  #inTurn(name: string, work: () => Promise<void>): Promise<void> {
    const done = (this.#queues.get(name) ?? Promise.resolve()).then(work, work).finally(() => {
      if (this.#queues.get(name) === done) this.#queues.delete(name);
    });
    this.#queues.set(name, done);
    return done;
  }
}
