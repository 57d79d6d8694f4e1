import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["{libs,services,tests}/**/*.test.ts"],
    // These have configurations of their own: `npm run test:package`, `test:sandboxes` and `test:lifecycle`.
    exclude: ["tests/package/**", "tests/sandboxes/**", "tests/lifecycle/**"],
    // A file's fleet is a dozen processes, but mostly waits: one for each core keeps the machine busy and responsive.
    maxWorkers: Math.min(8, Math.max(2, availableParallelism())),
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
});
