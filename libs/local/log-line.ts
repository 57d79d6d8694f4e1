/** One line of a service's output. */
export interface LogLine {
  /** Absent where the line is not a log record, as when Node itself reports a crash. */
  level?: "trace" | "debug" | "info" | "warn" | "error" | "fatal";
  /** With the message of the record's error, if it has one. */
  message: string;
  fields: Record<string, unknown>;
}

const PINO_LEVELS = { 10: "trace", 20: "debug", 30: "info", 40: "warn", 50: "error", 60: "fatal" } as const;

export function parseLogLine(line: string): LogLine {
  try {
    const { level, msg, err, ...fields } = JSON.parse(line);
    const message = [...new Set([msg, err?.message])].filter(Boolean).join(": ");
    return { level: PINO_LEVELS[level as keyof typeof PINO_LEVELS] ?? level, message, fields };
  } catch {
    return { message: line, fields: {} };
  }
}
