import type { Duration } from "../protocol/duration.ts";
import type { JsonSchema, Tool } from "./chat.ts";
import type { Context } from "./context.ts";
import { type ExecOptions, type ExecResult, type Files, WorkspaceError } from "./workspace.ts";

/** The starts and ends of two streams fit the default `maxResultLength`. */
const START_BYTES = 16_000;
const END_BYTES = 8_000;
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

/** A long stream is shown with its end, where errors and summaries are. */
async function abridge(files: Files, start: string, artifact: string): Promise<string> {
  const size = (await files.stat(artifact))?.size ?? 0;
  const isWhole = size <= START_BYTES + END_BYTES;
  const end = new TextDecoder().decode(await files.readBytes(artifact, { offset: isWhole ? 0 : size - END_BYTES }));
  if (isWhole) return end;
  const gap = `${size - START_BYTES - END_BYTES} bytes are left out`;
  return `${start}\n[${gap}: read_file has them at path ${artifact}, offset ${START_BYTES}]\n${end}`;
}

async function describe(files: Files, ending: string, output: Omit<ExecResult, "exitCode">): Promise<string> {
  const lines = [ending];
  for (const stream of ["stdout", "stderr"] as const) {
    const artifact = output.artifacts?.[stream];
    const shown = artifact ? await abridge(files, output[stream], artifact) : output[stream];
    if (shown) lines.push(`${stream}:`, shown.trimEnd());
  }
  return lines.join("\n");
}

/** Names what a model cannot see in the text that it has read. */
function adviceOn(missing: string, file: Buffer): string {
  if (missing.includes("\ufffd")) return "\ufffd stands for bytes that are not UTF-8, so choose a passage without it";
  if (/(?<!\r)\n/.test(missing) && file.includes("\r\n")) return "the file's lines end with \\r\\n";
  return "read the file again, and copy the passage exactly";
}

/** Gives a function that runs each piece of work once that before it has ended. */
function queue(): <Result>(work: () => Result | Promise<Result>) => Promise<Result> {
  let last: Promise<unknown> = Promise.resolve();
  return (work) => {
    const result = last.then(work);
    last = result.catch(() => {});
    return result;
  };
}

/** Shared by all of a turn's chats, so that two edits of one file never undo each other. */
const writing = /* @__PURE__ */ queue();

/** Tools for `ctx.chat` that work in the session's code sandbox, one call at a time. Pass all of them, or pick some. */
export function sandboxTools(
  { exec, files }: Pick<Context<unknown>, "exec" | "files">,
  { timeout }: SandboxToolOptions = {},
): Record<ToolName, Tool> {
  const inOrder = queue();
  // A reply's calls start at once, but a model that writes a script and runs it means them in that order.
  const orderedTool = <Args>(tool: Tool<Args>): Tool<Args> => ({
    ...tool,
    run: (args, context) =>
      inOrder(() => {
        context.signal.throwIfAborted();
        return tool.run(args, context);
      }),
  });

  async function run(command: string, options: ExecOptions): Promise<string> {
    try {
      const result = await exec(command, { timeout, maxOutput: START_BYTES, ...options });
      return await describe(files, `exit code ${result.exitCode}`, result);
    } catch (error) {
      if (error instanceof WorkspaceError && error.output)
        throw new Error(await describe(files, error.message, error.output));
      throw error;
    }
  }

  return {
    shell: orderedTool<{ command: string }>({
      description:
        "Runs a shell command in /workspace, on a Linux machine of your own. Files there are kept between calls; " +
        "variables and the current folder are not. Start a server with `&`.",
      parameters: parameters({ command: text("One or more lines of shell") }),
      run: ({ command }, { signal }) => run(command, { signal }),
    }),

    python: orderedTool<{ code: string }>({
      description:
        "Runs a Python 3 program in /workspace, and gives what it prints. Files are kept between calls; variables are not.",
      parameters: parameters({ code: text("The whole program") }),
      run: ({ code }, { signal }) => run("python3 -u -", { stdin: code, signal }),
    }),

    read_file: orderedTool<{ path: string; offset?: number }>({
      description: `Reads up to ${READ_BYTES} bytes of a text file, and says where to go on. A byte that is not UTF-8 shows as \ufffd.`,
      parameters: parameters({ path: PATH }, { offset: { type: "integer", minimum: 0, description: "In bytes" } }),
      async run({ path, offset = 0 }) {
        const bytes = await files.readBytes(path, { offset, length: READ_BYTES + 1 });
        if (bytes.length === 0) return offset === 0 ? "[the file is empty]" : `[the file ends before offset ${offset}]`;
        if (bytes.length <= READ_BYTES) return new TextDecoder().decode(bytes);
        // A character is not cut in two: its first byte is at most three back.
        let end = READ_BYTES;
        while (end > READ_BYTES - 3 && (bytes[end] as number) >> 6 === 0b10) end--;
        return `${new TextDecoder().decode(bytes.subarray(0, end))}\n[more follows: read again with offset ${offset + end}]`;
      },
    }),

    write_file: orderedTool<{ path: string; content: string }>({
      description: "Writes a text file, in place of any that is there, and makes its folders.",
      parameters: parameters({ path: PATH, content: text("All of the file") }),
      run: ({ path, content }) => writing(() => files.write(path, content)),
    }),

    edit_file: orderedTool<{ path: string; old_text: string; new_text: string }>({
      description: "Replaces a passage that occurs exactly once in a text file.",
      parameters: parameters({
        path: PATH,
        old_text: { ...text("Exactly as in the file, with its white space"), minLength: 1 },
        new_text: text("What takes its place"),
      }),
      run: ({ path, old_text, new_text }) =>
        writing(async () => {
          // As bytes, so that the rest of a file that is not UTF-8 stays as it is.
          const [before, passage] = [Buffer.from(await files.readBytes(path)), Buffer.from(old_text)];
          const at = before.indexOf(passage);
          if (at < 0) throw new Error(`old_text is not in the file: ${adviceOn(old_text, before)}`);
          if (before.includes(passage, at + 1))
            throw new Error("old_text occurs more than once: add some of the text around it");
          const after = [before.subarray(0, at), Buffer.from(new_text), before.subarray(at + passage.length)];
          await files.write(path, Buffer.concat(after));
        }),
    }),

    list_files: orderedTool<{ path?: string }>({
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
