import { parseLogLine } from "../local/log-line.ts";

const SERVERS = ["nats-server", "redis-server"];
const QUIET_LEVELS = ["trace", "debug", "info"];
/** On every record, and of no use to someone who watches one fleet. */
const ROUTINE_FIELDS = ["time", "pid", "hostname", "name", "service", "id"];

/** Further lines are indented, so that no text can pass for a line of its own. */
const labelled = (label: string, text: string): string => `[${label}] ${text}`.replaceAll("\n", "\n    ");

/** What `dev` shows of one line from the fleet: agents' logs, and whatever is wrong. */
export function formatLogLine(name: string, line: string, fleetIsReady: boolean): string | undefined {
  const { level, message, fields } = parseLogLine(line);
  if (fields.source === "agent")
    return labelled(`${fields.agent} ${fields.session_id}`, level === "info" ? message : `${level}: ${message}`);
  // What stops a start is reported once, as the command's own error.
  if (!fleetIsReady && level !== "warn") return undefined;
  if (level === undefined) return SERVERS.includes(name) ? undefined : labelled(name, message);
  if (QUIET_LEVELS.includes(level)) return undefined;
  const details = Object.entries(fields)
    .filter(([key]) => !ROUTINE_FIELDS.includes(key))
    .map(([key, value]) => ` ${key}=${JSON.stringify(value)}`);
  return labelled(name, `${level}: ${message}${details.join("")}`);
}
