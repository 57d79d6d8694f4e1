#!/usr/bin/env node
// Each command imports its own code when it runs, so that a service loads no other and --help loads none.

import { createRequire } from "node:module";
import { Argument, Command, InvalidArgumentError, Option } from "commander";
import { SETTINGS } from "../platform/settings.ts";
import { integer } from "../platform/settings-kinds.ts";
import type { ServiceName } from "../protocol/api.ts";
import { messageOf } from "../protocol/errors.ts";
import { addBackupCommands } from "./backup-commands.ts";
import { printError } from "./terminal.ts";

const SERVICES: ServiceName[] = ["gateway", "scheduler", "pool-manager", "state-store", "monitor"];

const { version, description } = createRequire(import.meta.url)("dormouse-agents/package.json");
const program = new Command("dormouse").description(description).version(version);

const dataOption = (): Option => new Option("--data <dir>", "the local fleet's data folder").default(".dormouse");

const clientCommand = (name: string, parent = program): Command =>
  parent
    .command(name)
    .option("--url <url>", "a gateway; its key is DORMOUSE_API_KEY (default: DORMOUSE_URL, or the local fleet)")
    .addOption(dataOption());

const sessionCommand = (name: string): Command =>
  clientCommand(name).argument("<agent>", "the agent's name").argument("<session>", "the session's id");

function parsePort(text: string): number {
  const { parse, form } = integer(0, 65_535);
  const port = parse(text);
  if (port === undefined) throw new InvalidArgumentError(`Write ${form}.`);
  return port;
}

program
  .command("dev")
  .description("run a local fleet, and deploy agents to it whenever they are saved")
  .argument("[files...]", "agent files")
  .option("--port <number>", "the gateway's port (default: 7070, or a free one if that is taken)", parsePort)
  .addOption(dataOption())
  .action(async (files, options) => (await import("./dev.ts")).dev(files, options));

clientCommand("deploy")
  .description("bundle agents and deploy them")
  .argument("<files...>", "agent files")
  .action(async (files, options) => (await import("./deploy.ts")).deploy(files, options));

clientCommand("versions")
  .description("list an agent's latest deploys")
  .argument("<agent>", "the agent's name")
  .option("--json", "print them as JSON")
  .action(async (agent, options) => (await import("./versions.ts")).versions(agent, options));

clientCommand("rollback")
  .description("make an earlier version of an agent the current one")
  .argument("<agent>", "the agent's name")
  .argument("[version]", "default: the one that was current before")
  .action(async (agent, version, options) => (await import("./versions.ts")).rollback(agent, version, options));

clientCommand("send")
  .description("send a task to a session, or to a skill, and print its output")
  .usage("[options] <agent> <session> [input]\n       dormouse send [options] --skill <skill> [input]")
  .argument("[agent]", "the agent's name")
  .argument("[session]", "the session's id")
  .argument("[input]", "the task's input (default: standard input)")
  .option("--skill <skill>", "in place of an agent and a session: the best worker that has this skill")
  .option("--session <id>", "with --skill: this session, and no worker")
  .option("--file <path>", "read the input from a file")
  .option("--json-input", "parse the input as JSON (default: it is text)")
  .option("--key <key>", "an idempotency key: sending it again gives the same task")
  .option("--no-wait", "print the task's id once it is accepted")
  .option("--json", "print the whole task as JSON")
  .action(async (_agent, _session, _input, options, { args }) => (await import("./send.ts")).send(args, options));

sessionCommand("signal")
  .description("send a signal to a session")
  .argument("<name>", "the signal's name")
  .argument("[data]", "what it carries")
  .option("--json-input", "parse the data as JSON (default: it is text)")
  .option("--key <key>", "an idempotency key: sending it again gives no second signal")
  .action(async (agent, session, name, data, options) =>
    (await import("./signal.ts")).signal({ agent, session, name, data }, options),
  );

clientCommand("cancel")
  .description("cancel a task and wait for its end")
  .argument("<task>", "the task's id")
  .action(async (id, options) => (await import("./cancel.ts")).cancel(id, options));

const pointCommand = (name: string): Command =>
  sessionCommand(name)
    .option("--task <id>", "the end of this task's turn")
    .option("--before-task <id>", "the start of this task's turn")
    .option("--checkpoint <label>", "the latest checkpoint of this name");

pointCommand("fork")
  .description("copy a session's state and files, as they are or as they were, and print the new session's id")
  .argument("[as]", "the new session's id")
  .action(async (agent, session, as, options) => (await import("./history.ts")).fork(agent, session, as, options));

pointCommand("rewind")
  .description("put a session's state and files back as they were")
  .action(async (agent, session, options) => (await import("./history.ts")).rewind(agent, session, options));

sessionCommand("retry")
  .description("resume a faulty session")
  .action(async (agent, session, options) => (await import("./retry.ts")).retry(agent, session, options));

const CP_EXAMPLES = `
Examples:
  dormouse cp analyst alice sales.csv :data/    a file into the workspace's folder data
  dormouse cp analyst alice :report .           a file or a folder out of it
  dormouse cp analyst alice : backup            the whole workspace
  dormouse cp analyst alice :notes.txt -        to standard output`;

sessionCommand("cp")
  .description("copy a file or a folder into or out of a session's workspace")
  .argument("<source>", "a local path, :path in the workspace, or - for standard input")
  .argument("<target>", "a local path, :path in the workspace, or - for standard output")
  .addHelpText("after", CP_EXAMPLES)
  .showHelpAfterError(CP_EXAMPLES)
  .action(async (agent, session, source, target, options) =>
    (await import("./cp.ts")).cp({ agent, session, source, target }, options),
  );

addBackupCommands(clientCommand);

const secret = program.command("secret").description("manage the secrets that agents use");

clientCommand("set", secret)
  .description("set a secret to standard input, or to what you type")
  .argument("<name>", "the secret's name")
  .action(async (name, options) => (await import("./secret.ts")).setSecret(name, options));

clientCommand("list", secret)
  .description("print the secrets' names")
  .action(async (options) => (await import("./secret.ts")).listSecrets(options));

clientCommand("delete", secret)
  .description("delete a secret")
  .argument("<name>", "the secret's name")
  .action(async (name, options) => (await import("./secret.ts")).deleteSecret(name, options));

clientCommand("status")
  .description("show the fleet's health")
  .option("--json", "print it as JSON")
  .action(async (options) => (await import("./status.ts")).status(options));

const serveCommand = program
  .command("serve")
  .description("run one service against your own NATS, Redis and storage")
  .addArgument(new Argument("<service>").choices(SERVICES))
  .option("--config <file>", "DORMOUSE_CONFIG (default: dormouse.config.json)");
const settingOptions = SETTINGS.map(({ name, flag, variable, kind, default: fallback }) => {
  const option = new Option(
    `${flag} <${kind.placeholder}>`,
    fallback ? `${variable} (default: ${fallback})` : variable,
  );
  serveCommand.addOption(option);
  return { name, key: option.attributeName() };
});
serveCommand.action(async (service, options) => {
  const flags = Object.fromEntries(settingOptions.map(({ name, key }) => [name, options[key]]));
  await (await import("./serve.ts")).serve(service, { ...flags, config: options.config });
});

// A reader such as `head` may leave before we finish.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? undefined : 1));

try {
  await program.parseAsync();
} catch (error) {
  printError(`error: ${messageOf(error)}`);
  process.exit(1);
}
