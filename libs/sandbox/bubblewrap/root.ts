/** The files that a sandbox sees. */

import { existsSync } from "node:fs";
import { lstat, readdir, readlink, realpath } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { DormouseError, messageOf } from "../../protocol/errors.ts";
import { WORKSPACE_ROOT } from "../../protocol/workspace.ts";
import { OWN_FOLDER, USER_PROGRAMS } from "../inside.ts";
import { findPrlimit, INSIDE, librariesOf, runtimeBinds } from "./runtime.ts";
import { reachablePath } from "./user.ts";

export interface Root {
  /** The arguments with which bubblewrap lays it out. */
  layout: string[];
  /** How to name these programs inside. */
  node: string;
  prlimit: string;
}

const PROGRAM_FOLDERS = ["/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin"];
export const CODE_PATH = [`${OWN_FOLDER}/bin`, ...PROGRAM_FOLDERS, USER_PROGRAMS].join(":");

/** By folder, the names in it that belong to programs. The rest may be the host's data, or settings with credentials. */
const HOST_PROGRAMS: Record<string, RegExp> = {
  "/": /^(s?bin|lib(32|x32|64)?)$/,
  "/usr": /^(s?bin|lib(32|x32|64|exec)?|include|share)$/,
  "/usr/local": /^(s?bin|lib(64|exec)?|include)$/,
  "/usr/local/share": /^ca-certificates$/,
  "/etc":
    /^(alternatives|ld\.so\.cache|ld-musl-.*|os-release|debian_version|protocols|services|mime\.types|fonts|python3[\d.]*|java-\d+-openjdk|crypto-policies)$/,
  "/etc/ssl": /^(certs|cert\.pem)$/,
  "/etc/ca-certificates": /^extracted$/,
  "/etc/pki/tls": /^(certs|cert\.pem)$/,
  "/etc/pki/ca-trust": /^extracted$/,
};
/** What the sandbox has of its own in place of a root folder's. */
const REPLACED = ["/dev", "/proc", "/sys", "/tmp", WORKSPACE_ROOT, OWN_FOLDER, "/etc"];
const REPLACED_SETTINGS = ["passwd", "group", "hosts"];

/** Shows some of what `top` has in `folder` at the same place inside. Links are kept, so none is followed on the host. */
async function mirror(top: string, folder: string, shows: (name: string) => boolean): Promise<string[]> {
  const source = join(top, folder);
  const layout: string[] = [];
  for (const name of existsSync(source) ? (await readdir(source)).filter(shows) : []) {
    const path = join(source, name);
    const how = (await lstat(path)).isSymbolicLink() ? ["--symlink", await readlink(path)] : ["--ro-bind", path];
    layout.push(...how, join(folder, name));
  }
  return layout;
}

/** Our own Node, which may be installed anywhere, laid out as its installer does. */
async function ownNode(): Promise<string[]> {
  const bind = async (path: string, inside: string) => ["--ro-bind", await reachablePath(path), OWN_FOLDER + inside];
  const layout = await bind(process.execPath, "/bin/node");
  for (const [name, path] of await librariesOf(process.execPath))
    if (!/^(\/usr)?\/lib/.test(await realpath(path))) layout.push(...(await bind(path, `/lib/${basename(name)}`)));
  const npm = join(dirname(process.execPath), "../lib/node_modules/npm");
  if (!existsSync(npm)) return layout;
  layout.push(...(await bind(npm, "/lib/node_modules/npm")));
  for (const name of ["npm", "npx"])
    layout.push("--symlink", `../lib/node_modules/npm/bin/${name}-cli.js`, `${OWN_FOLDER}/bin/${name}`);
  return layout;
}

/** For an agent sandbox: Node alone. */
export async function nodeRoot(): Promise<Root> {
  return { ...INSIDE, layout: [...(await runtimeBinds())].flatMap(([inside, path]) => ["--ro-bind", path, inside]) };
}

/** For a code sandbox: the host's programs. */
export async function hostProgramsRoot(): Promise<Root> {
  const parts = Object.entries(HOST_PROGRAMS).map(([folder, names]) => mirror("/", folder, (name) => names.test(name)));
  const prlimit = `${OWN_FOLDER}/bin/prlimit`;
  const layout = (await Promise.all([...parts, ownNode()])).flat();
  layout.push("--ro-bind", await reachablePath(findPrlimit()), prlimit);
  return { layout, node: `${OWN_FOLDER}/bin/node`, prlimit };
}

/** For either kind: an unpacked image. */
export async function folderRoot(image: string, folder: string): Promise<Root> {
  try {
    const top = await realpath(folder);
    const find = async (program: string): Promise<string> => {
      for (const path of PROGRAM_FOLDERS.map((programs) => join(programs, program)))
        if (await lstat(join(top, path)).catch(() => undefined)) return path;
      throw new Error(`it has no ${program} in ${PROGRAM_FOLDERS.join(", ")}`);
    };
    const layout = await mirror(top, "/", (name) => !REPLACED.includes(`/${name}`));
    // Through a link, the settings would be the host's.
    if ((await realpath(join(top, "etc"))) !== join(top, "etc")) throw new Error("its /etc is a link");
    layout.push(...(await mirror(top, "/etc", (name) => !REPLACED_SETTINGS.includes(name))));
    return { layout, node: await find("node"), prlimit: await find("prlimit") };
  } catch (cause) {
    const message = `${folder} cannot be the root folder of the image ${image}: ${messageOf(cause)}`;
    throw new DormouseError("invalid_config", message, { cause });
  }
}
