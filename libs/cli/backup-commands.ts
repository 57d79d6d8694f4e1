import type { Command } from "commander";

export function addBackupCommands(_clientCommand: (name: string) => Command): void {}
