import { readFileSync } from "node:fs";
import { printParseErrorCode, visit } from "jsonc-parser";
import { DormouseError, messageOf } from "../protocol/errors.ts";
import { settingNamed } from "./settings.ts";

interface FileEntry {
  name: string;
  text: string;
  /** The file and the line. */
  source: string;
}

const refuse = (message: string): DormouseError => new DormouseError("invalid_config", message);

function readText(file: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file));
  } catch (error) {
    throw refuse(`cannot read ${file}: ${messageOf(error)}`);
  }
}

/** The values in a JSON file, under their dotted names. `JSON.parse` would not do: its errors quote the file. */
export function readSettingsFile(file: string): FileEntry[] {
  const entries = new Map<string, FileEntry>();
  function add(entry: FileEntry): void {
    const earlier = entries.get(entry.name);
    if (earlier) throw refuse(`${entry.name} is set twice, at ${earlier.source} and ${entry.source}: remove one`);
    entries.set(entry.name, entry);
  }

  const json = readText(file);
  /** The structured setting that is being passed over, to be kept as text. */
  let open: { name: string; source: string; start: number } | undefined;
  let openList: string | undefined;
  visit(
    json,
    {
      onObjectBegin(start, _length, line, _column, pathOf) {
        const name = pathOf().join(".");
        if (settingNamed(name)?.kind.structured) open = { name, source: `${file}:${line + 1}`, start };
        return !open;
      },
      onObjectEnd(offset) {
        if (open) add({ name: open.name, source: open.source, text: json.slice(open.start, offset + 1) });
        open = undefined;
      },
      onArrayBegin(_start, _length, _line, _column, pathOf) {
        openList = pathOf().join(".");
      },
      onArrayEnd(_offset, _length, line) {
        // It would count as not set, which allows them all.
        if (openList === "sandbox.drivers" && !entries.has(openList))
          throw refuse(`${openList} (from ${file}:${line + 1}) is empty: list at least the node's own driver`);
      },
      onLiteralValue(value, _offset, _length, line, _column, pathOf) {
        const path = pathOf();
        const source = `${file}:${line + 1}`;
        const parent = path.slice(0, -1).join(".");
        const listed = typeof path.at(-1) === "number" && settingNamed(parent)?.kind.listed;
        const name = listed ? parent : path.join(".");
        if (typeof path[0] !== "string") throw refuse(`${source} must hold one JSON object of settings`);
        // What lies inside a setting may be a secret, so it must not be reported as an unknown name.
        const outer = path.map((_, depth) => settingNamed(path.slice(0, depth).join("."))).find(Boolean);
        if (outer && !listed) throw refuse(`${outer.name} (from ${source}) is not one value: write ${outer.kind.form}`);
        const earlier = entries.get(name);
        if (earlier && listed) earlier.text += `,${value}`;
        else add({ name, text: String(value ?? ""), source });
      },
      onError(code, _offset, _length, line, column) {
        const problem = printParseErrorCode(code).replace(/\B(?=[A-Z])/g, " ");
        throw refuse(`${file}:${line + 1}:${column + 1} is not valid JSON: ${problem.toLowerCase()}`);
      },
    },
    { allowTrailingComma: true },
  );
  return [...entries.values()];
}
