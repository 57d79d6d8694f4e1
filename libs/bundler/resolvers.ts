import { readFile } from "node:fs/promises";
import { createRequire, isBuiltin } from "node:module";
import { dirname, extname, join, relative } from "node:path";
import type { Plugin } from "esbuild";

const PACKAGE = "dormouse-agents";
const LIBS = dirname(import.meta.dirname);
/** `.ts` in the source and `.js` once built. */
const EXTENSION = extname(import.meta.filename);

/** Under a name that does not say where this installation sits. */
const ownModule = (file: string) => ({
  namespace: PACKAGE,
  path: relative(LIBS, file).replace(/^.*node_modules\//, ""),
  pluginData: file,
});

/** Gives every agent the SDK of this installation, whatever its own folder holds. */
export const ownPackage: Plugin = {
  name: PACKAGE,
  setup(build) {
    build.onResolve({ filter: /^dormouse-agents(\/client)?$/ }, ({ path }) =>
      ownModule(join(LIBS, path === PACKAGE ? "sdk" : "client", `index${EXTENSION}`)),
    );
    build.onResolve({ filter: /./, namespace: PACKAGE }, async ({ path, kind, resolveDir }) => {
      const resolved = await build.resolve(path, { kind, resolveDir });
      return resolved.errors.length > 0 ? { errors: resolved.errors } : ownModule(resolved.path);
    });
    build.onLoad({ filter: /./, namespace: PACKAGE }, async ({ pluginData: file }) => ({
      // Following a module's own source map would bring its path back.
      contents: (await readFile(file, "utf8")).replace(/^\/\/# sourceMappingURL=.*/m, ""),
      loader: "default",
      resolveDir: dirname(file),
    }));
  },
};

/**
 * Imports get a package's ESM entry point, which can be tree-shaken. `require` must get what Node would give it:
 * code that calls `require("node-fetch")` expects a function, not `{ default }`.
 */
export const requireAsNode: Plugin = {
  name: "require-as-node",
  setup(build) {
    build.onResolve({ filter: /^[^./]/, namespace: "file" }, ({ path, kind, importer }) => {
      if (kind !== "require-call" || isBuiltin(path)) return undefined;
      try {
        return { path: createRequire(importer).resolve(path) };
      } catch {
        // esbuild reports it, unless it is optional or an alias in tsconfig.json.
        return undefined;
      }
    });
  },
};

/** esbuild would leave these for the sandbox to fail on. */
export const refuseUrls: Plugin = {
  name: "refuse-urls",
  setup(build) {
    build.onResolve({ filter: /^(https?:)?\/\// }, ({ path }) => ({
      errors: [{ text: `${JSON.stringify(path)} is a URL: install the package with npm and import it by name` }],
    }));
  },
};
