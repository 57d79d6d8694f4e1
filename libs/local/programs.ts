import { accessSync, constants, existsSync, readFileSync, statSync } from "node:fs";
import { machine } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { DormouseError, messageOf } from "../protocol/errors.ts";
import { unpackAptPackage } from "./programs-apt.ts";
import { cachedFolder } from "./programs-cache.ts";

export interface Program {
  path: string;
  /** Variables to add to its environment. */
  env: Record<string, string>;
}

type ProgramName = "nats-server" | "redis-server" | "bwrap";

const PACKAGES = {
  "nats-server": { apt: "nats-server", other: "nats-server" },
  "redis-server": { apt: "redis-server", other: "redis" },
  bwrap: { apt: "bubblewrap", other: "bubblewrap" },
};

const INSTALL_COMMANDS = {
  dnf: "sudo dnf install",
  pacman: "sudo pacman -S",
  apk: "sudo apk add",
  zypper: "sudo zypper install",
  brew: "brew install",
};

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

const findIn = (dirs: string[], name: string): string | undefined =>
  dirs.map((dir) => resolve(dir, name)).find(isExecutable);

/** Also looks in /usr/sbin, where Debian puts servers but which is not on an ordinary user's PATH. */
export const findOnPath = (name: string): string | undefined =>
  findIn([...(process.env.PATH ?? "").split(delimiter).filter(Boolean), "/usr/sbin"], name);

function installAdvice(name: ProgramName): string {
  if (name === "bwrap" && process.platform !== "linux") return "It exists only on Linux: use the driver docker.";
  const command = Object.entries(INSTALL_COMMANDS).find(([manager]) => findOnPath(manager))?.[1];
  const { other } = PACKAGES[name];
  return command ? `Install it with: ${command} ${other}` : `Install the package ${other} and put ${name} on PATH.`;
}

/** Unpacked programs link against the system's libraries, so each release of the system has its own. */
function systemName(): string {
  const release = readFileSync("/etc/os-release", "utf8");
  const field = (key: string) => new RegExp(`^${key}="?([\\w.-]+)`, "m").exec(release)?.[1] ?? "unknown";
  return `${field("ID")}-${field("VERSION_ID")}-${machine()}`;
}

/** The folder in the private cache that a package of the system is unpacked in. */
export function unpackedPackage(apt: string, onProgress?: (line: string) => void): Promise<string> {
  return cachedFolder(`${apt}-${systemName()}`, (folder, scratch) => {
    onProgress?.(`Getting ${apt} from the system's package source (once)`);
    return unpackAptPackage(apt, folder, scratch);
  });
}

/** The variables with which programs that are unpacked in `root` find their libraries. */
export function environmentOf(root: string): Program["env"] {
  const triplet = `${machine()}-linux-gnu`;
  const libraries = [join(root, "usr/lib", triplet), join(root, "lib", triplet)].filter((dir) => existsSync(dir));
  return libraries.length > 0 ? { LD_LIBRARY_PATH: libraries.join(delimiter) } : {};
}

async function unpackProgram(name: ProgramName, onProgress?: (line: string) => void): Promise<Program> {
  const root = await unpackedPackage(PACKAGES[name].apt, onProgress);
  const path = findIn([join(root, "usr/bin"), join(root, "usr/sbin")], name);
  if (!path) throw new Error(`${root} holds no program of that name that may be run; delete it to download it again`);
  return { path, env: environmentOf(root) };
}

/** The installed program, or else a copy from the system's package source, unpacked into a private cache. */
export async function ensureProgram(name: ProgramName, onProgress?: (line: string) => void): Promise<Program> {
  const path = findOnPath(name);
  if (path) return { path, env: {} };
  if (!findOnPath("apt-get") || !findOnPath("dpkg"))
    throw new DormouseError("unavailable", `${name} is not installed. ${installAdvice(name)}`);
  try {
    return await unpackProgram(name, onProgress);
  } catch (cause) {
    const advice = `Install it with: sudo apt-get install ${PACKAGES[name].apt}`;
    throw new DormouseError("unavailable", `Could not get ${name}: ${messageOf(cause)}\n${advice}`, { cause });
  }
}
