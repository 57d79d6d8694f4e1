import { createInterface } from "node:readline/promises";
import { Writable } from "node:stream";
import { DormouseError } from "../protocol/errors.ts";
import { connect, type Target } from "./connect.ts";
import { readInput } from "./send-input.ts";
import { neutralise, print } from "./terminal.ts";

/** Reads a line without showing it. */
async function prompt(name: string): Promise<string> {
  const nowhere = new Writable({ write: (_chunk, _encoding, done) => done() });
  const lines = createInterface({ input: process.stdin, output: nowhere, terminal: true });
  process.stderr.write(`Value of ${neutralise(name)}: `);
  for await (const line of lines) {
    lines.close();
    process.stderr.write("\n");
    return line;
  }
  throw new DormouseError("invalid_request", "no value was given");
}

export async function setSecret(name: string, target: Target): Promise<void> {
  const client = connect(target);
  await client.setSecret(name, process.stdin.isTTY ? await prompt(name) : String(await readInput(undefined, {})));
  print(`Set ${name}`);
}

export async function listSecrets(target: Target): Promise<void> {
  for (const name of await connect(target).secrets()) print(name);
}

export async function deleteSecret(name: string, target: Target): Promise<void> {
  await connect(target).deleteSecret(name);
  print(`Deleted ${name}`);
}
