/** What the private engine is made of, each fetched once into the private cache. */

import { execFile } from "node:child_process";
import { chmod, cp, mkdir, readdir, symlink, writeFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { environmentOf, unpackedPackage } from "../../libs/local/programs.ts";
import { cachedFolder } from "../../libs/local/programs-cache.ts";
import { installNode24 } from "./node-24.ts";

const run = (program, args, options = {}) => promisify(execFile)(program, args, { maxBuffer: 2 ** 26, ...options });

const DEBIAN = "http://deb.debian.org/debian";
const KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg";
const TOOLS = "ca-certificates,curl,git,python3,python3-pip,python3-venv";

/** Debian 12's own gVisor, of 2022, cannot run `ls`. It is one static program, so the backport runs anywhere. */
async function unpackRunsc(folder, scratch) {
  await mkdir(join(scratch, "lists/partial"), { recursive: true });
  await writeFile(join(scratch, "sources.list"), `deb [signed-by=${KEYRING}] ${DEBIAN} bookworm-backports main\n`);
  const options = [
    `Dir::Etc::SourceList=${scratch}/sources.list`,
    "Dir::Etc::SourceParts=-",
    `Dir::State::Lists=${scratch}/lists`,
    `Dir::Cache=${scratch}`,
    "Acquire::Retries=3",
  ].flatMap((option) => ["-o", option]);
  await writeFile(join(scratch, "apt.conf"), "#clear APT::Update;\n");
  for (const command of [["update"], ["download", "runsc/bookworm-backports"]])
    await run("apt-get", ["-qq", "-c", "apt.conf", ...options, ...command], { cwd: scratch });
  const archive = (await readdir(scratch)).find((name) => name.endsWith(".deb"));
  await run("dpkg", ["-x", join(scratch, archive), folder]);
}

/** Stands in for `node:24-bookworm-slim` and what the Dockerfile would install, since the engine has no network. */
async function makeBase(folder, scratch) {
  const root = join(scratch, "root");
  const [debootstrap, node] = await Promise.all([
    unpackedPackage("debootstrap"),
    cachedFolder("node-24", installNode24),
  ]);
  const options = ["--variant=minbase", `--include=${TOOLS}`, "bookworm", root, DEBIAN];
  // In a mount namespace, so that a failure leaves no mount behind.
  await run("unshare", ["--mount", join(debootstrap, "usr/sbin/debootstrap"), ...options], {
    env: { ...environmentWith(debootstrap), DEBOOTSTRAP_DIR: join(debootstrap, "usr/share/debootstrap") },
  });
  for (const part of ["bin", "lib"])
    await cp(join(node, part), join(root, "opt/node", part), { recursive: true, verbatimSymlinks: true });
  for (const name of ["node", "npm", "npx"]) await symlink(`/opt/node/bin/${name}`, join(root, "usr/local/bin", name));
  // This Node looks for its settings where it was first installed, and fails if it may not look.
  await chmod(join(root, "root"), 0o755);
  const unwanted = ["./var/cache/apt", "./var/lib/apt/lists/*", "./usr/share/doc", "./usr/share/locale", "./dev/*"];
  await run("tar", ["-C", root, ...unwanted.map((path) => `--exclude=${path}`), "-cf", join(folder, "base.tar"), "."]);
}

/** Our environment, in which the programs that are unpacked in `roots` come first. */
function environmentWith(...roots) {
  const programs = roots.flatMap((root) => ["usr/sbin", "usr/bin", "sbin", "bin"].map((path) => join(root, path)));
  return {
    ...process.env,
    PATH: [...programs, process.env.PATH, "/usr/sbin", "/sbin"].join(delimiter),
    LD_LIBRARY_PATH: roots.flatMap((root) => environmentOf(root).LD_LIBRARY_PATH ?? []).join(delimiter),
  };
}

/** A tar file of a root folder with Node, Python, pip, git and curl. */
export const baseArchive = async () => join(await cachedFolder("sandbox-base-bookworm", makeBase), "base.tar");

export async function fetchEnginePrograms() {
  const [docker, network, runsc, base] = await Promise.all([
    unpackedPackage("docker.io"),
    unpackedPackage("iproute2"),
    cachedFolder("runsc-bookworm-backports", unpackRunsc),
    baseArchive(),
  ]);
  return { env: environmentWith(docker, network), runsc: join(runsc, "usr/bin/runsc"), base };
}
