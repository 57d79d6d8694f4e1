import type { Command } from "commander";

export function addBackupCommands(clientCommand: (name: string) => Command): void {
  clientCommand("export")
    .description("write sessions and their agents to a file, as a backup or for another fleet")
    .argument("[agent]", "the agent's name (default: all the tenant's agents)")
    .argument("[session]", "the session's id (default: all the agent's sessions)")
    .requiredOption("-o, --output <file>", "the file to write, or - for standard output")
    .option("--wait <duration>", "how long to wait for each session that is at work (default: 5s)")
    .action(async (agent, session, options) => (await import("./backup-export.ts")).exportTo(agent, session, options));

  clientCommand("import")
    .description("add an export's agents and sessions to the fleet, overwriting none")
    .argument("<file>", "an export, or - for standard input")
    .option("--check", "only check that the file is whole")
    .option("--resume-running", "let sessions that were at work go on: only safe if the old fleet did not")
    .option("--other-tenant", "take a file of another tenant, whose idempotency keys are then forgotten")
    .option("--json", "print the report as JSON")
    .action(async (file, options) => (await import("./backup-import.ts")).importFrom(file, options));
}
