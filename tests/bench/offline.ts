import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { findOnPath } from "../../libs/local/programs.ts";

/**
 * An ordinary user needs a user namespace to own the network one. They keep their own id in it, and drop its
 * capabilities once loopback is up, so sandboxes are launched just as they are outside.
 */
function inNamespace(command: string[]): string[] {
  const ip = findOnPath("ip");
  if (!ip) throw new Error("the benchmark needs the program ip: install the package iproute2");
  const isRoot = process.geteuid?.() === 0;
  const user = isRoot ? [] : ["--user", "--map-current-user", "--keep-caps"];
  const dropCapabilities = isRoot ? [] : ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"];
  return [...user, "--net", "sh", "-c", '"$0" link set lo up && exec "$@"', ip, ...dropCapabilities, ...command];
}

/** Runs a command with no network but loopback, since Restate looks for updates even with telemetry off. */
export async function runOffline(command: string[]): Promise<number> {
  const trial = spawnSync("unshare", inNamespace(["true"]), { encoding: "utf8" });
  if (trial.status !== 0) {
    const cause = trial.error?.message ?? trial.stderr.trim();
    throw new Error(`cannot make a network namespace (${cause}). It takes root, or unprivileged user namespaces.`);
  }
  const child = spawn("unshare", inNamespace(command), { stdio: "inherit" });
  for (const signal of ["SIGINT", "SIGTERM"] as const) process.on(signal, () => child.kill(signal));
  const [code] = await once(child, "exit");
  return code ?? 1;
}
