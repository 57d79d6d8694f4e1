import { mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { createRequire, isBuiltin, SourceMap } from "node:module";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { compileFunction } from "node:vm";
import { expect, onTestFinished, test } from "vitest";
import { bundleAgent, watchAgent } from "./bundle.ts";

const require = createRequire(import.meta.url);

function project(files) {
  const dir = mkdtempSync(join(tmpdir(), "dormouse-bundler-"));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), text);
  }
  return (name = "agent.ts") => join(dir, name);
}

function evaluate({ code }) {
  const module = { exports: {} };
  const builtin = (name) => (isBuiltin(name) ? require(name) : expect.unreachable(`${name} is not in the bundle`));
  compileFunction(code, ["module", "exports", "require"])(module, module.exports, builtin);
  return module.exports.default;
}

const DUAL_PACKAGE = {
  "node_modules/dual/package.json": '{ "main": "cjs.js", "module": "esm.js" }',
  "node_modules/dual/cjs.js": 'module.exports = () => "cjs";',
  "node_modules/dual/esm.js": 'export default () => "esm"; export const unused = "shaken out";',
};

test("imports get a package's ES module, and require gets its CommonJS", async () => {
  const path = project({
    ...DUAL_PACKAGE,
    "old.cjs": 'module.exports = require("dual")();',
    "agent.ts": 'import dual from "dual"; import old from "./old.cjs"; export default [dual(), old];',
  });
  const bundle = await bundleAgent(path());
  expect(evaluate(bundle)).toEqual(["esm", "cjs"]);
  expect(bundle.code).not.toContain("shaken out");
});

test("the SDK and the client need no node_modules, and the bytes do not depend on any folder", async () => {
  const files = {
    ...DUAL_PACKAGE,
    "src/agent.ts": `import { defineAgent } from "dormouse-agents";
      import { Client } from "dormouse-agents/client";
      export default defineAgent({ name: require("dual")(), onTask: () => Client.name });`,
  };
  const moved = Object.fromEntries(Object.entries(files).map(([name, text]) => [`deeper/${name}`, text]));
  const bundle = await bundleAgent(project(files)("src/agent.ts"));
  expect(evaluate(bundle).onTask()).toBe("Client");
  expect(await bundleAgent(project(moved)("deeper/src/agent.ts"))).toEqual(bundle);
  for (const folder of [process.cwd(), "dormouse-bundler-"]) expect(JSON.stringify(bundle)).not.toContain(folder);
});

test("what only a module loader provides still works", async () => {
  const path = project({
    "agent.ts": `import { createRequire } from "node:module";
      const require = createRequire(import.meta.url);
      export default async () => [require("node:path").sep, (await import("node:os")).EOL, __dirname];`,
  });
  expect(await evaluate(await bundleAgent(path()))()).toEqual(["/", "\n", "/agent"]);
});

test("ES modules stay strict", async () => {
  const path = project({ "agent.ts": "export default () => { Object.freeze({ a: 1 }).a = 2; };" });
  expect(evaluate(await bundleAgent(path()))).toThrow(TypeError);
});

test("module.exports counts as the default export", async () => {
  const path = project({ "my agent.cjs": '#!/usr/bin/env node\nmodule.exports = { name: "old" };' });
  expect(evaluate(await bundleAgent(path("my agent.cjs")))).toEqual({ name: "old" });
});

test("the source map leads to the line in a file named from the agent's folder", async () => {
  const path = project({
    "agent.ts": 'export { fail as default } from "./lib/fail.ts";',
    "lib/fail.ts": 'type Unused = 1;\nexport function fail() {\n  throw new Error("marker");\n}',
  });
  const { code, source_map } = await bundleAgent(path());
  const line = code.split("\n").findIndex((text) => text.includes("marker"));
  const map = JSON.parse(source_map);
  expect(new SourceMap(map).findEntry(line, 2)).toMatchObject({ originalSource: "lib/fail.ts", originalLine: 2 });
  expect(map.sourcesContent).toBeUndefined();
});

test.each([
  ['\nconst é = "é" +;', /agent\.ts:2:16: Unexpected ";"\n {4}const é = "é" \+;$/],
  ['export { default } from "absent";', /agent\.ts:1:25: Could not resolve "absent": is the package installed\?/],
  ['export { default } from "./absent.ts";', /agent\.ts:1:25: Could not resolve "\.\/absent\.ts"\n/],
  ["export default await 1;", /agent\.ts:1:16: Top-level await is not allowed/],
  ['export default require("./addon.node");', /agent\.ts:1:24: addon\.node is a native addon/],
  ['export { default } from "https://example.invalid/a.js";', /agent\.ts:1:25: .* is a URL/],
  ["export const agent = 1;", /agent\.ts: there is no default export/],
])("%j is refused with its place and cause", async (source, message) => {
  const refusal = { code: "invalid_agent", message: expect.stringMatching(message) };
  await expect(bundleAgent(project({ "agent.ts": source, "addon.node": "" })())).rejects.toMatchObject(refusal);
});

test("a missing file is refused", async () => {
  const refusal = { code: "invalid_agent", message: expect.stringMatching(/agent\.ts: no such file/) };
  await expect(bundleAgent(project({})())).rejects.toMatchObject(refusal);
});

test("watching follows imports, saves by rename and broken builds", async () => {
  const path = project({ "agent.ts": 'export { default } from "./word.ts";', "word.ts": 'export default "first";' });
  let latest = null;
  const stop = await watchAgent(path(), (outcome) => {
    latest = outcome instanceof Error ? outcome.code : evaluate(outcome);
  });
  onTestFinished(stop);
  expect(latest).toBe("first");
  for (const [source, expected] of [
    ["export default (", "invalid_agent"],
    ['export default "second";', "second"],
  ]) {
    writeFileSync(path("word.ts~"), source);
    renameSync(path("word.ts~"), path("word.ts"));
    await expect.poll(() => latest, { timeout: 20_000 }).toBe(expected);
  }
});
