import { manifestOf } from "../../libs/host/definition.ts";
import { StackMapper } from "../../libs/host/source-map.ts";
import type { Bundle } from "../../libs/protocol/api.ts";
import { DormouseError } from "../../libs/protocol/errors.ts";
import type { ControlMessage } from "../../libs/protocol/guest.ts";
import type { Limits } from "../../libs/protocol/limits.ts";
import type { Manifest } from "../../libs/protocol/manifest.ts";
import { unlessAborted } from "../../libs/sandbox/pool-item.ts";
import type { GuestLink } from "./guest-link.ts";
import type { Sandboxes } from "./sandboxes.ts";

const TIMEOUT_MS = 10_000;
/** For a sandbox, and for an image. With the time above it is less than the gateway waits. */
const PATIENCE_MS = 15_000;

/** Gives the bundle's manifest, once this node has shown that it can run the sandboxes that the agent asks for. */
export async function inspect(sandboxes: Sandboxes, tenant: string, bundle: Bundle, limits: Limits): Promise<Manifest> {
  const patience = AbortSignal.timeout(PATIENCE_MS);
  const explaining = (problem: string) => (error: unknown) => {
    throw error === patience.reason ? new DormouseError("unavailable", problem) : error;
  };
  const link = await sandboxes.takeStandard(patience).catch(explaining("no sandbox is free to read the agent in"));
  const manifest = await evaluate(link, bundle, limits);
  // A timer that has run out by now must not fail an agent that has nothing to wait for.
  if (!manifest.agentSandbox && !manifest.codeSandbox) return manifest;
  await unlessAborted(sandboxes.warm({ tenant, manifest }), patience).catch(
    explaining("the agent's image is still being pulled, or its first sandbox started. That goes on: deploy again"),
  );
  return manifest;
}

/** Even reading an agent's name runs its code, so that happens in a sandbox, which is destroyed after. */
async function evaluate(link: GuestLink, bundle: Bundle, limits: Limits): Promise<Manifest> {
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
