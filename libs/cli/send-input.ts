import { readFile } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { DormouseError, messageOf } from "../protocol/errors.ts";

export interface InputOptions {
  file?: string;
  jsonInput?: boolean;
}

const refuse = (message: string): DormouseError => new DormouseError("invalid_request", message);

async function readText(file: string | undefined): Promise<string> {
  if (file === undefined && process.stdin.isTTY)
    throw refuse("give the input as an argument, with --file, or by a pipe");
  try {
    const bytes = await (file === undefined ? buffer(process.stdin) : readFile(file));
    // The end of the last line is the editor's or `echo`'s, not the author's.
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes).replace(/\r?\n$/, "");
  } catch (error) {
    throw refuse(`cannot read ${file ?? "standard input"}: ${messageOf(error)}`);
  }
}

export async function readInput(argument: string | undefined, { file, jsonInput }: InputOptions): Promise<unknown> {
  if (argument !== undefined && file !== undefined)
    throw refuse("give the input as an argument or with --file, not both");
  const text = argument ?? (await readText(file));
  if (!jsonInput) return text;
  try {
    return JSON.parse(text);
  } catch (error) {
    throw refuse(`${file ?? "the input"} is not JSON: ${messageOf(error).replace(/\s+/g, " ")}`);
  }
}
