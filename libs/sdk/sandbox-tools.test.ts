import { afterAll, beforeAll, expect, it } from "vitest";
import { calling, say } from "../chat/test-host.ts";
import { worldOf } from "../testing/test-agents.ts";

const cleanUps = [];
const replies = [];
let world;
let files;

const COMMANDS = {
  "cat script": async ({ files }) => ({ stdout: await files.read("script") }),
  "python3 -u -": ({ stdin }) => ({ exitCode: 1, stdout: stdin, stderr: "Traceback\n" }),
  long: () => ({ stdout: `start${"-".repeat(30_000)}end` }),
  middling: () => ({ stderr: "€".repeat(7000) }),
  async stuck({ print }) {
    print("waiting\n");
    return world.clock.sleep("1h");
  },
};

beforeAll(async () => {
  const onTask = async (ctx) => {
    const messages = [{ role: "user", content: "Go on." }];
    await ctx.chat({ messages, tools: require("dormouse-agents").sandboxTools(ctx, { timeout: "1m" }) });
    return messages.filter(({ role }) => role === "tool").map(({ content }) => content);
  };
  world = await worldOf({ onTestFinished: (cleanUp) => cleanUps.push(cleanUp) }, onTask, {
    model: () => new Response((replies.shift() ?? say("Done.")).join("")),
    exec: (command) => COMMANDS[command.command](command),
  });
  files = world.session().files;
});
afterAll(() => Promise.all(cleanUps.map((cleanUp) => cleanUp())));

/** What the model is told after one reply with these calls. */
function resultsOf(...calls) {
  replies.push(calling(...calls.map(([tool, args]) => [tool, JSON.stringify(args)])));
  return world.session().run(null);
}

const edit = (path, old_text, new_text = "") => ["edit_file", { path, old_text, new_text }];

it("carries out a reply's calls in their order, so that both of two edits stay", async () => {
  const results = await resultsOf(
    ["write_file", { path: "script", content: "one two" }],
    edit("script", "one", "$&1"),
    edit("/workspace/script", "two", "2"),
    ["shell", { command: "cat script" }],
    ["read_file", { path: "script" }],
  );
  expect(results).toEqual(["Done.", "Done.", "Done.", "exit code 0\nstdout:\n$&1 2", "$&1 2"]);
});

it("starts none of the calls that were queued when the turn was cancelled", async () => {
  replies.push(calling(["shell", '{"command":"stuck"}'], ["write_file", '{"path":"late","content":""}']));
  const session = world.session("cancelled");
  await session.result(await session.cancel(await session.send(null)));
  expect(await session.files.list()).toEqual([]);
});

it("leaves bytes that are not UTF-8 and a file's mode as they are", async () => {
  await files.write("old", Buffer.from("caf\xe9 noir", "latin1"), { mode: 0o755 });
  expect(
    await resultsOf(["read_file", { path: "old" }], edit("old", "caf\ufffd"), edit("old", "noir", "au lait")),
  ).toEqual(["caf\ufffd noir", expect.stringContaining("choose a passage without it"), "Done."]);
  expect(Buffer.from(await files.readBytes("old")).toString("latin1")).toBe("caf\xe9 au lait");
  expect((await files.stat("old")).mode).toBe(0o755);
});

it("pages through a file without losing or cutting a character", async () => {
  const content = `a${"😀".repeat(25_000)}`;
  await files.write("long", content);
  const pages = [];
  for (let offset = "0"; offset; ) {
    const [result] = await resultsOf(["read_file", { path: "long", offset: Number(offset) }]);
    [pages[pages.length], offset] = result.split(/\n\[more follows: read again with offset (\d+)\]$/);
  }
  expect([pages.length, pages.join("")]).toEqual([3, content]);
});

it("shows both ends of long output, and where the rest can be read", async () => {
  const [long, middling] = await resultsOf(["shell", { command: "long" }], ["shell", { command: "middling" }]);
  const [, path, offset] = /start-+\n\[6008 bytes are left out: .* path (\S+), offset (\d+)\]\n-+end$/.exec(long);
  expect(await resultsOf(["read_file", { path, offset: Number(offset) }])).toEqual([`${"-".repeat(14_005)}end`]);
  expect(middling).toBe(`exit code 0\nstderr:\n${"€".repeat(7000)}`);
});

it("tells the model what happened in words that it can act on", async () => {
  await files.write("in/dos", "a\r\na\r\n");
  await files.write("in/empty", "");
  await files.mkdir("in/folder");
  const cases = [
    [["list_files", { path: "in" }], "in/dos 6\nin/empty 0\nin/folder/"],
    [["list_files", { path: "in/folder" }], "The folder is empty."],
    [["read_file", { path: "in/empty" }], "[the file is empty]"],
    [["read_file", { path: "in/dos", offset: 9 }], "[the file ends before offset 9]"],
    [["read_file", { path: "nowhere" }], 'Error: there is nothing at "nowhere" in the workspace'],
    [["read_file", { path: "in" }], 'Error: the path "in" is a folder, not a file'],
    [["write_file", { path: "/tmp/a", content: "" }], 'Error: the path "/tmp/a" leads outside the workspace'],
    [edit("in/dos", "a"), "Error: old_text occurs more than once: add some of the text around it"],
    [edit("in/dos", "a\na"), "Error: old_text is not in the file: the file's lines end with \\r\\n"],
    [edit("in/dos", "b"), "Error: old_text is not in the file: read the file again, and copy the passage exactly"],
    [["python", { code: "print(1)" }], "exit code 1\nstdout:\nprint(1)\nstderr:\nTraceback"],
    [
      ["shell", { command: "stuck" }],
      "Error: the command ran for longer than its timeout (60000 ms), and its changes to files were undone\nstdout:\nwaiting",
    ],
  ];
  expect(await resultsOf(...cases.map(([call]) => call))).toEqual(cases.map(([, told]) => told));
});
