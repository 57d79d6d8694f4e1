import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { closest, distance } from "fastest-levenshtein";
import { DormouseError } from "../protocol/errors.ts";
import { SETTINGS, type Setting, settingNamed } from "./settings.ts";
import { readSettingsFile } from "./settings-file.ts";

export interface Sources {
  /** By the setting's name, as in `{ "limits.stateBytes": "1MiB" }`. `config` names the file. */
  flags?: Record<string, string | number | undefined>;
  env?: NodeJS.ProcessEnv;
  cwd?: string;
}

/** What the user wrote, by the setting's name. Defaults are not in it. */
export type Written = Map<string, { text: string; value: unknown; source: string }>;

const DEFAULT_FILE = "dormouse.config.json";
/** As the name of the file: read none. */
export const NO_FILE = "none";
/** Read by the command line and the program cache. */
const OTHER_VARIABLES = ["DORMOUSE_CONFIG", "DORMOUSE_URL", "DORMOUSE_CACHE_DIR"];
const MAX_TYPOS = 4;

function unknown(name: string, source: string, known: string[]): DormouseError {
  const nearest = closest(name, known);
  const guess = distance(name, nearest) <= MAX_TYPOS ? nearest : known.find((other) => other.includes(name));
  const fix = guess ? `did you mean ${guess}?` : "remove it; `dormouse serve --help` lists the settings";
  return new DormouseError("invalid_config", `${JSON.stringify(name)} (from ${source}) is not a setting: ${fix}`);
}

function findByName(name: string, source: string): Setting {
  const setting = settingNamed(name);
  if (setting) return setting;
  const names = SETTINGS.map((known) => known.name);
  throw unknown(name, source, names);
}

function findByVariable(variable: string): Setting {
  const setting = SETTINGS.find((known) => known.variable === variable);
  if (setting) return setting;
  throw unknown(variable, "the environment", [...SETTINGS.map((known) => known.variable), ...OTHER_VARIABLES]);
}

function fileToRead(named: string | undefined, cwd: string): string | undefined {
  const file = resolve(cwd, named || DEFAULT_FILE);
  return named !== NO_FILE && (named || existsSync(file)) ? file : undefined;
}

/** Reads and checks the file, the environment and the flags, each of which overrides the one before. */
export function readSettings({ flags = {}, env = process.env, cwd = process.cwd() }: Sources): Written {
  const written: Written = new Map();
  function write({ name, kind, secret }: Setting, untrimmed: string, source: string): void {
    const text = untrimmed.trim();
    // Compose files and shells turn a missing variable into an empty one.
    if (text === "") return;
    const value = kind.parse(text);
    if (value === undefined) {
      const problem = secret ? "is not valid" : `cannot be ${JSON.stringify(text)}`;
      const fix = kind.explain ? `${kind.explain(text)}; write` : "write";
      throw new DormouseError("invalid_config", `${name} (from ${source}) ${problem}: ${fix} ${kind.form}`);
    }
    written.set(name, { text, value, source });
  }

  const { config, ...settingFlags } = flags;
  const file = fileToRead(config?.toString() ?? env.DORMOUSE_CONFIG, cwd);
  for (const { name, text, source } of file ? readSettingsFile(file) : [])
    write(findByName(name, source), text, source);
  for (const [variable, text] of Object.entries(env)) {
    if (text && variable.startsWith("DORMOUSE_") && !OTHER_VARIABLES.includes(variable))
      write(findByVariable(variable), text, variable);
  }
  for (const [name, text] of Object.entries(settingFlags)) {
    const setting = findByName(name, "the flags");
    write(setting, String(text ?? ""), setting.flag);
  }
  return written;
}
