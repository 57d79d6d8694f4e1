import { execFile } from "node:child_process";
import { basename, dirname, join } from "node:path";
import { promisify } from "node:util";
import { findOnPath } from "../../local/programs.ts";
import { DormouseError } from "../../protocol/errors.ts";
import { reachablePath } from "./user.ts";

/** Paths inside an agent sandbox. */
export const INSIDE = { node: "/usr/bin/node", prlimit: "/usr/bin/prlimit" };

/** Host paths, keyed by where they appear inside. */
type Binds = Map<string, string>;

/** Matches `libm.so.6 => /lib/libm.so.6 (0x…)`, and the loader's `/lib64/ld.so (0x…)`. */
const LDD_LINE = /^\s*(?:(.+) => )?(\/.+) \(0x\w+\)$/gm;

/**
 * A sandbox has no `ld.so.cache` and no home folder, so each library goes beside libc, where the loader always looks.
 * The loader itself is asked for by its full path.
 */
export async function librariesOf(program: string): Promise<[string, string][]> {
  const { stdout } = await promisify(execFile)("ldd", [program]);
  const libraries = [...stdout.matchAll(LDD_LINE)].map(([, name, path = ""]) => ({ name: name ?? path, path }));
  const libc = libraries.find(({ name }) => /^libc\.(so|musl)/.test(basename(name)));
  if (!libc) throw new DormouseError("unavailable", `ldd did not find the C library of ${program}:\n${stdout}`);
  return libraries.map(({ name, path }) => [name.startsWith("/") ? name : join(dirname(libc.path), name), path]);
}

/** The Node of Debian and of Fedora reads some of its built-in modules from folders of their own. */
function sharedBuiltinFolders(): string[] {
  const defines: string[] = process.config.target_defaults?.defines ?? [];
  return defines.flatMap((define) => /^NODE_SHARED_BUILTIN_\w+=(\/.+)\/[^/]+$/.exec(define)?.[1] ?? []);
}

export function findPrlimit(): string {
  const prlimit = findOnPath("prlimit");
  if (!prlimit) throw new DormouseError("unavailable", "Sandboxes need prlimit. Install the package util-linux.");
  return prlimit;
}

/** All that an agent sandbox sees of the host's files: our own Node, `prlimit`, and their libraries. */
export async function runtimeBinds(): Promise<Binds> {
  const prlimit = findPrlimit();
  const libraries = await Promise.all([librariesOf(prlimit), librariesOf(process.execPath)]);
  const binds: Binds = new Map([[INSIDE.node, process.execPath], [INSIDE.prlimit, prlimit], ...libraries.flat()]);
  for (const [inside, path] of binds) binds.set(inside, await reachablePath(path));
  for (const folder of sharedBuiltinFolders()) binds.set(folder, folder);
  return binds;
}
