import { manifestOf } from "../../libs/host/definition.ts";
import { StackMapper } from "../../libs/host/source-map.ts";
import type { Bundle } from "../../libs/protocol/api.ts";
import { DormouseError } from "../../libs/protocol/errors.ts";
import type { ControlMessage } from "../../libs/protocol/guest.ts";
import type { Limits } from "../../libs/protocol/limits.ts";
import type { Manifest } from "../../libs/protocol/manifest.ts";
import type { GuestLink } from "./guest-link.ts";

const TIMEOUT_MS = 10_000;

/** Even reading an agent's name runs its code, so that happens in a sandbox, which is destroyed after. */
export async function inspectBundle(link: GuestLink, bundle: Bundle, limits: Limits): Promise<Manifest> {
  const timeout = setTimeout(() => link.destroy(), TIMEOUT_MS);
  const answered = new Promise<Extract<ControlMessage, { type: "inspected" }>>((resolve) => {
    link.onMessage = ([, message]) => message.type === "inspected" && resolve(message);
  });
  link.send({ type: "load", code: bundle.code, limits, watch: false });
  link.send({ type: "inspect" });
  const outcome = await Promise.race([answered, link.exited]);
  clearTimeout(timeout);
  link.destroy();

  if ("cause" in outcome) {
    if (outcome.cause === "crash")
      throw new DormouseError("invalid_agent", `the sandbox ${outcome.detail} while loading the agent`);
    const problem = outcome.cause === "memory" ? "ran out of memory" : `did not finish within ${TIMEOUT_MS / 1000} s`;
    throw new DormouseError("invalid_agent", `the agent's top-level code ${problem}`);
  }
  if (!outcome.error) return manifestOf(outcome.definition ?? "null", limits);
  const { name, message, stack } = new StackMapper(bundle.source_map).map(outcome.error);
  throw new DormouseError("invalid_agent", `the agent does not load: ${stack ?? `${name}: ${message}`}`);
}
