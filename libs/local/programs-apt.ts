import { execFile } from "node:child_process";
import { mkdir, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";

const run = promisify(execFile);
const APT_TIMEOUT_MS = 300_000;

// The system's hooks would act on the system's own cache and services.
const PRIVATE_SETTINGS = `
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Install::Pre-Invoke;
#clear APT::Install::Post-Invoke-Success;
#clear AptCli::Hooks;
Debug::NoLocking "true";
Acquire::Languages "none";
Acquire::Retries "3";
APT::Install-Recommends "false";
`;

/** Unpacks a package, and the dependencies that the system lacks, into `folder`. Needs no root; runs no package script. */
export async function unpackAptPackage(name: string, folder: string, scratch: string): Promise<void> {
  const settings = join(scratch, "apt.conf");
  const lists = join(scratch, "lists");
  const archives = join(scratch, "archives");
  await writeFile(settings, PRIVATE_SETTINGS);
  for (const dir of [lists, archives]) await mkdir(join(dir, "partial"), { recursive: true });
  const options = [
    `Dir::State::Lists=${lists}`,
    `Dir::State::extended_states=${join(scratch, "extended_states")}`,
    `Dir::Cache=${scratch}`,
    `Dir::Cache::Archives=${archives}`,
    `Dir::Log=${scratch}`,
  ].flatMap((option) => ["-o", option]);
  const apt = (...args: string[]) =>
    run("apt-get", ["-qq", "-c", settings, ...options, ...args], { timeout: APT_TIMEOUT_MS });

  // One broken source fails the update, yet the package may come from another.
  const update = await apt("update").catch((error: Error) => ({ stderr: error.message }));
  await apt("install", "--download-only", "--reinstall", name).catch((error: { stderr: string }) => {
    throw new Error(`${update.stderr}${error.stderr}`.trim(), { cause: error });
  });
  for (const file of await readdir(archives))
    if (file.endsWith(".deb")) await run("dpkg", ["-x", join(archives, file), folder]);
}
