import type { ChatOptions, ChatResult } from "../sdk/chat.ts";
import type { ChatHost } from "./host.ts";
import { Loop } from "./loop.ts";
import { settingsOf } from "./settings.ts";

/** The host under a signal of the chat's own. Work that outlives the chat throws where it would emit. */
const confine = (host: ChatHost, signal: AbortSignal): ChatHost => ({
  url: host.url,
  signal,
  fetch: (input, init) => host.fetch(input, init),
  waitFor: (name, options) => host.waitFor(name, options),
  checkpoint: (label) => host.checkpoint(label),
  uniqueId: () => host.uniqueId(),
  emit(type, data) {
    signal.throwIfAborted();
    host.emit(type, data);
  },
});

/** `ctx.chat`. However it ends, `options.messages` is valid for the next request and is not touched again. */
export function chat(host: ChatHost, options: ChatOptions): Promise<ChatResult> {
  return new Promise((resolve, reject) => {
    const signals = options.signal ? [host.signal, options.signal] : [host.signal];
    for (const signal of signals) signal.throwIfAborted();
    const lifetime = new AbortController();
    const confined = confine(host, lifetime.signal);
    const loop = new Loop(confined, settingsOf(confined, options));

    // Synchronous, because the runtime may store the state as soon as it has aborted its signal.
    const end = (reason: unknown): void => {
      for (const signal of signals) signal.removeEventListener("abort", onAbort);
      loop.store();
      lifetime.abort(reason);
    };
    const fail = (reason: unknown): void => {
      end(reason);
      reject(reason);
    };
    const onAbort = (event: Event): void => fail((event.target as AbortSignal).reason);
    for (const signal of signals) signal.addEventListener("abort", onAbort);

    loop.run().then((result) => {
      end(new Error("the chat has ended"));
      resolve(result);
    }, fail);
  });
}
