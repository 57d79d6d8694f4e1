/**
 * A program that `dev` starts to deploy files whenever they are saved. It is a process of its own so that esbuild's
 * is killed along with it: left alone, a watching esbuild can wait for ever for a parent that is gone.
 */

import { watchAgent } from "../bundler/bundle.ts";
import { Client } from "../client/index.ts";
import { messageOf } from "../protocol/errors.ts";
import { deployBundle } from "./deploy.ts";

/** Each line of output is a log record. The last of the start is `{ ready: true }`. */
const report = (record: object): void => console.log(JSON.stringify(record));

const { DORMOUSE_URL = "", DORMOUSE_API_KEY = "" } = process.env;
const client = new Client({ url: DORMOUSE_URL, apiKey: DORMOUSE_API_KEY });

/** Resolves after the first deploy, whether or not that worked. */
async function deployOnSave(file: string): Promise<void> {
  let deployedOnce = false;
  await watchAgent(file, async (outcome) => {
    try {
      if (outcome instanceof Error) throw outcome;
      report({ level: "info", msg: await deployBundle(client, file, outcome) });
      deployedOnce = true;
    } catch (error) {
      const next = deployedOnce ? "The last good version keeps serving." : `Waiting for a change to ${file}.`;
      report({ level: "error", msg: `error: ${messageOf(error)}\n${next}` });
    }
  });
}

for (const file of process.argv.slice(2)) await deployOnSave(file);
report({ ready: true });
