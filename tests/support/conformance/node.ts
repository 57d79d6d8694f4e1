import { spawn } from "node:child_process";
import { on, once } from "node:events";
import { join } from "node:path";
import { bundleOf, hostFile } from "./guest.ts";

let program;

/** Starts a sandbox under a node that is a process of its own, which may be killed or be another user's. */
export async function startInNode({ name, settings, user = {} }, spec) {
  program ??= hostFile(bundleOf("node-main.ts", { format: "cjs" }), ".cjs");
  const { execPath = process.execPath, ...options } = user;
  const node = spawn(execPath, [program, JSON.stringify({ name, settings, spec })], {
    env: { ...process.env, NODE_PATH: join(import.meta.dirname, "../../../node_modules") },
    stdio: ["ignore", "inherit", "inherit", "pipe", "ipc"],
    ...options,
  });
  const nodeExited = once(node, "exit");
  async function next(isWanted) {
    for await (const [message] of on(node, "message", { close: ["exit"] })) if (isWanted(message)) return message;
    return {};
  }
  const exited = next(({ exit, failure }) => exit ?? failure).then(async ({ exit }) => {
    if (node.connected) node.disconnect();
    await nodeExited;
    return exit;
  });
  const { id, pid, failure = "the node exited" } = await next(() => true);
  if (!id) throw new Error(failure);
  const send = (method) => void node.send(method, () => {});
  const call = (method) => async () => {
    send(method);
    return (await next(() => true)).result;
  };
  const methods = Object.fromEntries(["pause", "resume", "limitHits", "usage"].map((method) => [method, call(method)]));
  const channel = node.stdio[3].on("error", () => {});
  return { id, pid, channel, exited, node, ...methods, destroy: () => send("destroy") };
}
