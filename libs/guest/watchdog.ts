import { Worker } from "node:worker_threads";
import { BUNDLE_FILE, STACK_MARK } from "../protocol/guest.ts";
import { real } from "./real.ts";

const BEAT_MS = 10;
const START_TIMEOUT_MS = 2000;

/** Runs in a thread of its own, from its source text, so it can use nothing from this module. */
function watch(load: NodeJS.Require): void {
  const { beats, beatMs, mark, bundleFile } = load("node:worker_threads").workerData;
  const session: import("node:inspector").Session = new (load("node:inspector").Session)();
  const files = new Map<string, string>();
  session.connectToMainThread();
  session.on("Debugger.scriptParsed", ({ params }) => files.set(params.scriptId, params.url));
  session.on("Debugger.paused", ({ params }) => {
    const frames = params.callFrames.slice(0, 20).map(({ functionName, location }) => {
      const place = `${files.get(location.scriptId)}:${location.lineNumber + 1}:${(location.columnNumber ?? 0) + 1}`;
      return `    at ${functionName.slice(0, 60) || "<anonymous>"} (${place})`;
    });
    const stack = frames.join("\n");
    // Between two microtasks, none of the agent's code is on the stack.
    if (stack.includes(bundleFile)) load("node:fs").writeSync(2, `\n${mark}${JSON.stringify(stack)}\n`);
    session.post("Debugger.resume");
  });
  let seen = -1;
  setInterval(() => {
    const beat = Atomics.load(beats as Int32Array, 0);
    if (beat === seen) {
      session.post("Debugger.enable");
      session.post("Debugger.pause");
    }
    seen = beat;
  }, beatMs * 2);
  Atomics.add(beats as Int32Array, 0, 1);
  Atomics.notify(beats as Int32Array, 0);
}

/**
 * Code that loops for ever or fills the heap cannot say where it is, so a thread asks the debugger
 * whenever the event loop stops turning. That costs memory and start-up time: only turns retried alone have it.
 */
export function startWatchdog(): void {
  const beats = new Int32Array(new SharedArrayBuffer(4));
  real.setInterval(() => Atomics.add(beats, 0, 1), BEAT_MS);
  const workerData = { beats, beatMs: BEAT_MS, mark: STACK_MARK, bundleFile: BUNDLE_FILE };
  new Worker(`(${watch})(require)`, { eval: true, workerData, stdout: true, stderr: true });
  // A turn can fill its memory in less time than a thread takes to start.
  Atomics.wait(beats, 0, 0, START_TIMEOUT_MS);
}
