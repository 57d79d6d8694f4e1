import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import type { ServiceName } from "../protocol/api.ts";
import { DormouseError } from "../protocol/errors.ts";
import { Child } from "./child.ts";
import { parseLogLine } from "./log-line.ts";

const READY_TIMEOUT_MS = 120_000;

// Always the built command, also when this file runs from its source.
const MANIFEST = createRequire(import.meta.url).resolve("dormouse-agents/package.json");
const COMMAND = join(dirname(MANIFEST), "dist/libs/cli/main.js");
/** V8 starts with a heap so small that a busy service is forever collecting it. */
const HEAP_FLAGS = ["--min-semi-space-size=16", "--initial-old-space-size=128"];

/** One process of one service. */
export class LocalService {
  readonly child: Child;
  /** The gateway's port, or another service's health port, which changes with a restart. */
  port = 0;
  /** Set until the process says that it is ready. */
  #onReady: (() => void) | undefined;

  constructor(service: ServiceName, env: NodeJS.ProcessEnv, onLine: (line: string) => void) {
    this.child = new Child({
      name: service,
      command: process.execPath,
      args: [...HEAP_FLAGS, COMMAND, "serve", service],
      env,
      onLine: (line) => {
        if (this.#onReady) this.#noticeReady(line);
        onLine(line);
      },
    });
  }

  /** Starts it, stopping it first if it runs. Resolves when it is ready. */
  async restart(): Promise<void> {
    const { child } = this;
    await child.stop();
    const ready = new Promise<"ready">((resolve) => {
      this.#onReady = () => resolve("ready");
    });
    child.start();
    const deadline = setTimeout(() => child.kill("SIGKILL"), READY_TIMEOUT_MS);
    const outcome = await Promise.race([ready, child.exited]);
    clearTimeout(deadline);
    if (outcome === "ready") return;
    const reason = this.#complaints() || `it ended with ${outcome.signal ?? `code ${outcome.code}`}`;
    throw new DormouseError("unavailable", `the ${child.name} did not start: ${reason}`);
  }

  #noticeReady(line: string): void {
    const { message, fields } = parseLogLine(line);
    if (message !== "ready" || typeof fields.port !== "number") return;
    this.port = fields.port;
    this.#onReady?.();
    this.#onReady = undefined;
  }

  #complaints(): string {
    const lines = this.child.output.split("\n").map(parseLogLine);
    const complaints = lines.filter(({ level }) => level === undefined || level === "error" || level === "fatal");
    return [...new Set(complaints.map(({ message }) => message))].join("\n").trim();
  }
}
