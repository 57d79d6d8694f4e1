import { connect, type Target } from "./connect.ts";
import { print, printError, printJson } from "./terminal.ts";

export async function versions(agent: string, flags: Target & { json?: boolean }): Promise<void> {
  const deploys = await connect(flags).agent(agent).versions();
  if (flags.json) return printJson(deploys);
  for (const { version, deployed_at, state_version, current } of deploys)
    print(`${version}  ${deployed_at}  stateVersion ${state_version}${current ? "  current" : ""}`);
}

export async function rollback(agent: string, wanted: string | undefined, target: Target): Promise<void> {
  const { name, version, warnings } = await connect(target).agent(agent).rollback({ version: wanted });
  print(`Rolled ${name} back to version ${version}`);
  for (const warning of warnings) printError(`warning: ${warning}`);
}
