import {
  chmodSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";

const raw = (path) => Buffer.from(path, "latin1");

/** Fills a new folder with all that is easy to lose on the way. Its names are written as bytes. */
export function makeOddFolder(top) {
  const deep = `${top}/${"d".repeat(120)}/${"e".repeat(255)}`;
  for (const folder of [`${top}/empty`, `${top}/private`, deep]) mkdirSync(raw(folder), { recursive: true });
  const names = [
    "not utf-8 \xff\xfe",
    "caf\xc3\xa9",
    "line\nbreak",
    "\x1b[2J",
    "100% #?&+",
    "-rf",
    "a\\b",
    "n".repeat(100),
  ];
  for (const name of names) writeFileSync(raw(`${top}/${name}`), name);
  writeFileSync(`${top}/nothing`, "");
  writeFileSync(`${top}/private/run.sh`, "x".repeat(512), { mode: 0o750 });
  writeFileSync(`${deep}/large`, Buffer.alloc(1_200_000, "0123456"));
  chmodSync(`${top}/private`, 0o700);
  symlinkSync("private/run.sh", `${top}/link`);
  symlinkSync(raw(`/outside/\xff${"t".repeat(200)}`), `${top}/dangling`);
}

/** All that a copy of a folder must keep. */
export function describeFolder(top) {
  const entries = readdirSync(raw(top), "latin1").map((name) => {
    const path = `${top}/${name}`;
    const stats = lstatSync(raw(path));
    const mode = (stats.mode & 0o7777).toString(8);
    if (stats.isSymbolicLink()) return [name, { target: readlinkSync(raw(path), "latin1") }];
    if (stats.isDirectory()) return [name, { mode, holds: describeFolder(path) }];
    return [name, { mode, second: Math.floor(stats.mtimeMs / 1000), content: readFileSync(raw(path), "latin1") }];
  });
  return Object.fromEntries(entries);
}
