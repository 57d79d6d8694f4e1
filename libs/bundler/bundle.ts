import { realpath, stat } from "node:fs/promises";
import { basename, dirname } from "node:path";
import { type BuildFailure, type BuildOptions, type BuildResult, build, context, type Plugin } from "esbuild";
import type { Bundle } from "../protocol/api.ts";
import { DormouseError } from "../protocol/errors.ts";
import { buildError, ENTRY } from "./build-error.ts";
import { ownPackage, refuseUrls, requireAsNode } from "./resolvers.ts";

/** Where code is told that it lives. No such file exists in a sandbox. */
const FOLDER = "/agent";
const FILE = `${FOLDER}/agent.cjs`;

export async function locateAgent(file: string): Promise<string> {
  const stats = await stat(file).catch(() => undefined);
  if (stats?.isFile()) return realpath(file);
  throw new DormouseError("invalid_agent", `${file}: ${stats ? "not a file: name the agent's file" : "no such file"}`);
}

function optionsFor(file: string, ...plugins: Plugin[]): BuildOptions {
  const folder = dirname(file);
  return {
    absWorkingDir: folder,
    // This makes `module.exports = agent` a default export too, and a missing one a build error.
    stdin: {
      contents: `export { default } from ${JSON.stringify(`./${basename(file)}`)};`,
      resolveDir: folder,
      sourcefile: ENTRY,
    },
    outfile: "<bundle>.cjs",
    write: false,
    bundle: true,
    format: "cjs",
    platform: "node",
    target: "node20",
    mainFields: ["module", "main"],
    supported: { "dynamic-import": false },
    // ES modules are strict, and must stay so as CommonJS.
    banner: { js: '"use strict";' },
    define: {
      "import.meta.url": JSON.stringify(`file://${FILE}`),
      "import.meta.filename": JSON.stringify(FILE),
      "import.meta.dirname": JSON.stringify(FOLDER),
      __filename: JSON.stringify(FILE),
      __dirname: JSON.stringify(FOLDER),
    },
    sourcemap: "external",
    sourcesContent: false,
    logLevel: "silent",
    plugins: [ownPackage, requireAsNode, refuseUrls, ...plugins],
  };
}

function bundleOf({ outputFiles = [] }: BuildResult): Bundle {
  const textOf = (extension: string) => outputFiles.find(({ path }) => path.endsWith(extension))?.text ?? "";
  return { code: textOf(".cjs"), source_map: textOf(".map") };
}

/** An agent's file and all that it imports, as one CommonJS text whose `module.exports.default` is the agent. */
export async function bundleAgent(file: string): Promise<Bundle> {
  const located = await locateAgent(file);
  try {
    return bundleOf(await build(optionsFor(located)));
  } catch (error) {
    const { errors } = error as Partial<BuildFailure>;
    throw errors ? buildError(errors, located) : error;
  }
}

/**
 * Builds now and after each change to the file or anything that it imports. Each build waits for the last `onBuild`.
 * Resolves after the first, with the function that stops watching.
 */
export async function watchAgent(
  file: string,
  onBuild: (outcome: Bundle | DormouseError) => void | Promise<void>,
): Promise<() => Promise<void>> {
  const located = await locateAgent(file);
  let onReported = () => {};
  const firstReport = new Promise<void>((resolve) => {
    onReported = resolve;
  });
  const report: Plugin = {
    name: "report",
    setup: (build) =>
      build.onEnd(async (result) => {
        try {
          await onBuild(result.errors.length > 0 ? buildError(result.errors, located) : bundleOf(result));
        } finally {
          onReported();
        }
      }),
  };
  // esbuild polls paths, so it also sees a save that replaces the file.
  const watcher = await context(optionsFor(located, report));
  await watcher.watch();
  await firstReport;
  return () => watcher.dispose();
}
