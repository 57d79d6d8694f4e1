import { bundleAgent } from "../bundler/bundle.ts";
import type { Client } from "../client/index.ts";
import type { Bundle } from "../protocol/api.ts";
import { messageOf } from "../protocol/errors.ts";
import { connect, type Target } from "./connect.ts";
import { print } from "./terminal.ts";

/** Gives the line that says so. */
export async function deployBundle(client: Client, file: string, bundle: Bundle): Promise<string> {
  try {
    const { name, version } = await client.deploy(bundle);
    return `Deployed ${name} (version ${version}) from ${file}`;
  } catch (cause) {
    throw new Error(`${file}: ${messageOf(cause)}`, { cause });
  }
}

export async function deploy(files: string[], target: Target): Promise<void> {
  const client = connect(target);
  // Nothing is deployed unless every file builds.
  const built = await Promise.all(files.map(async (file) => ({ file, bundle: await bundleAgent(file) })));
  for (const { file, bundle } of built) print(await deployBundle(client, file, bundle));
}
