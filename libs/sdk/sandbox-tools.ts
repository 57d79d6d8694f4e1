import type { Duration } from "../protocol/duration.ts";
import { defineTool, type JsonSchema, type Tool } from "./chat.ts";
import type { Context } from "./context.ts";
import { type ExecOptions, type ExecResult, WorkspaceError } from "./workspace.ts";

/** Two streams of this size fit the default `maxResultLength`. */
const OUTPUT_BYTES = 20_000;
const READ_BYTES = 40_000;

export interface SandboxToolOptions {
  /** For each command. Default: the code sandbox's `commandTime`. */
  timeout?: Duration;
}

type ToolName = "shell" | "python" | "read_file" | "write_file" | "edit_file" | "list_files";

const text = (description: string): JsonSchema => ({ type: "string", description });
const PATH = text("Relative to /workspace");

function parameters(required: Record<string, JsonSchema>, optional: Record<string, JsonSchema> = {}): JsonSchema {
  return { type: "object", properties: { ...required, ...optional }, required: Object.keys(required) };
}

function describe(ending: string, output: Omit<ExecResult, "exitCode">): string {
  const streams = (["stdout", "stderr"] as const).flatMap((stream) => {
    const artifact = output.artifacts?.[stream];
    const rest = artifact ? [`[cut short: read_file has all of it at ${artifact}]`] : [];
    return output[stream] ? [`${stream}:`, output[stream].trimEnd(), ...rest] : [];
  });
  return [ending, ...streams].join("\n");
}

/** Tools for `ctx.chat` that work in the session's code sandbox. Pass all of them, or pick some. */
export function sandboxTools(
  { exec, files }: Pick<Context<unknown>, "exec" | "files">,
  { timeout }: SandboxToolOptions = {},
): Record<ToolName, Tool> {
  async function run(command: string, options: ExecOptions): Promise<string> {
    try {
      const result = await exec(command, { timeout, maxOutput: OUTPUT_BYTES, ...options });
      return describe(`exit code ${result.exitCode}`, result);
    } catch (error) {
      if (error instanceof WorkspaceError && error.output) throw new Error(describe(error.message, error.output));
      throw error;
    }
  }

  return {
    shell: defineTool<{ command: string }>({
      description:
        "Runs a shell command in /workspace, on a Linux machine of your own. Files there are kept between calls; " +
        "variables and the current folder are not. Start a server with `&`.",
      parameters: parameters({ command: text("One or more lines of shell") }),
      run: ({ command }, { signal }) => run(command, { signal }),
    }),

    python: defineTool<{ code: string }>({
      description:
        "Runs a Python 3 program in /workspace, and gives what it prints. Files are kept between calls; variables are not.",
      parameters: parameters({ code: text("The whole program") }),
      run: ({ code }, { signal }) => run("python3 -u -", { stdin: code, signal }),
    }),

    read_file: defineTool<{ path: string; offset?: number }>({
      description: `Reads up to ${READ_BYTES} bytes of a text file.`,
      parameters: parameters({ path: PATH }, { offset: { type: "integer", minimum: 0, description: "In bytes" } }),
      async run({ path, offset = 0 }) {
        const bytes = await files.readBytes(path, { offset, length: READ_BYTES + 1 });
        if (bytes.length <= READ_BYTES) return new TextDecoder().decode(bytes);
        // A character is not cut in two: its first byte is at most three back.
        let end = READ_BYTES;
        while (end > READ_BYTES - 3 && (bytes[end] as number) >> 6 === 0b10) end--;
        return `${new TextDecoder().decode(bytes.subarray(0, end))}\n[more follows from offset ${offset + end}]`;
      },
    }),

    write_file: defineTool<{ path: string; content: string }>({
      description: "Writes a text file, in place of any that is there, and makes its folders.",
      parameters: parameters({ path: PATH, content: text("All of the file") }),
      run: ({ path, content }) => inOrder(() => files.write(path, content)),
    }),

    edit_file: defineTool<{ path: string; old_text: string; new_text: string }>({
      description: "Replaces a passage that occurs exactly once in a text file.",
      parameters: parameters({ path: PATH, old_text: { ...text("As it stands"), minLength: 1 }, new_text: text("") }),
      run: ({ path, old_text, new_text }) =>
        inOrder(async () => {
          // As bytes, so that the rest of a file that is not UTF-8 stays as it is.
          const [before, passage] = [Buffer.from(await files.readBytes(path)), Buffer.from(old_text)];
          const at = before.indexOf(passage);
          if (at < 0) throw new Error("old_text is not in the file");
          if (before.includes(passage, at + 1)) throw new Error("old_text occurs more than once: give more of it");
          const after = [before.subarray(0, at), Buffer.from(new_text), before.subarray(at + passage.length)];
          await files.write(path, Buffer.concat(after));
        }),
    }),

    list_files: defineTool<{ path?: string }>({
      description: "Lists a folder, with the sizes of its files in bytes.",
      parameters: parameters({}, { path: PATH }),
      async run({ path }) {
        const lines = (await files.list(path)).map(({ path, kind, size, target }) =>
          kind === "folder" ? `${path}/` : kind === "link" ? `${path} -> ${target}` : `${path} ${size}`,
        );
        return lines.join("\n") || "The folder is empty.";
      },
    }),
  };
}

let lastWrite: Promise<unknown> = Promise.resolve();

/** A reply's calls run at once, and two edits of one file must not undo each other. Each turn has its own queue. */
function inOrder(write: () => Promise<void>): Promise<void> {
  const result = lastWrite.then(write);
  lastWrite = result.catch(() => {});
  return result;
}
