import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { connect } from "../../libs/sandbox/docker/engine.ts";
import { buildDefaultImage, DEFAULT_IMAGE } from "../../libs/sandbox/docker/images.ts";
import { fetchEnginePrograms } from "./docker-programs.ts";
import { until } from "./fleet.ts";

const BASE_IMAGE = "dormouse-test-base";

/** Why `startEngine` cannot work here, if it cannot. */
export function engineObstacle() {
  if (process.platform !== "linux") return "a private Docker engine needs Linux";
  if (process.geteuid() !== 0) return "a private Docker engine needs root";
}

function settingsFor(folder, url, runsc) {
  return {
    hosts: [url],
    group: "root",
    "data-root": join(folder, "data"),
    "deprecated-key-path": join(folder, "key.json"),
    "exec-opts": ["native.cgroupdriver=cgroupfs"],
    runtimes: { runsc: { path: runsc, runtimeArgs: ["--network=none", "--oci-seccomp"] } },
    bridge: "none",
    iptables: false,
    "ip-forward": false,
    "ip-masq": false,
  };
}

/** A private Docker engine with gVisor, as the runtime `runsc`, and the default image. It never outlives us. */
export async function startEngine() {
  const { env, runsc, base } = await fetchEnginePrograms();
  // A socket's path must be short.
  const folder = await mkdtemp("/tmp/dormouse-engine-");
  const url = `unix://${folder}/docker.sock`;
  await writeFile(join(folder, "daemon.json"), JSON.stringify(settingsFor(folder, url, runsc)));
  const script = join(import.meta.dirname, "docker-engine.sh");
  const engine = spawn("bash", [script, folder], { env, detached: true, stdio: ["pipe", "ignore", "inherit"] });
  const exited = once(engine, "exit");
  async function stop() {
    engine.stdin.end();
    await exited;
  }

  try {
    const docker = connect(url);
    await until(() => docker.ping().catch(() => false), "the Docker engine to start");
    await (await docker.importImage(base, { repo: BASE_IMAGE })).toArray();
    await buildDefaultImage(docker, { buildargs: { BASE_IMAGE }, networkmode: "none" });
  } catch (cause) {
    const log = await readFile(join(folder, "log"), "utf8").catch(() => "");
    await stop();
    throw new Error(`The private Docker engine failed: ${cause.message}\n${log.slice(-2000)}`, { cause });
  }
  return { url, image: DEFAULT_IMAGE, stop };
}
