import { Console } from "node:console";
import { Writable } from "node:stream";
import { format } from "node:util";
import type { LogLevel } from "../protocol/records.ts";
import type { Log } from "../sdk/context.ts";
import { currentStrand } from "./current.ts";
import { clip } from "./errors.ts";

function write(level: LogLevel, text: string): void {
  const strand = currentStrand();
  strand?.timeline.output({ type: "logged", scope: strand.scope, level, text: clip(text) }, strand);
}

const at =
  (level: LogLevel) =>
  (...parts: unknown[]): void =>
    write(level, format(...parts));

export const log: Log = { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };

/** Sends `console`, `process.stdout` and `process.stderr` to the turn's journal. */
export function installConsole(): void {
  const [stdout, stderr] = (["info", "error"] as const).map(
    (level) =>
      new Writable({
        write(chunk: Buffer, _encoding, done): void {
          write(level, chunk.toString().replace(/\n$/, ""));
          done();
        },
      }),
  ) as [Writable, Writable];
  Object.defineProperties(process, { stdout: { value: stdout }, stderr: { value: stderr } });
  Object.assign(console, new Console({ stdout, stderr }), log, { log: log.info });
}
