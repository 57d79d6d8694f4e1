import { mkdtempSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { bundleAgent } from "../../libs/bundler/bundle.ts";
import { Client, type Session } from "../../libs/client/index.ts";
import { LocalFleet } from "../../libs/local/fleet.ts";
import type { LocalService } from "../../libs/local/fleet-service.ts";
import { parseLogLine } from "../../libs/local/log-line.ts";
import type { Librarian } from "./librarian.ts";
import { Library } from "./library.ts";

/** What the demo runs on: a real fleet in a temporary folder, with the librarian deployed, and its library. */
export class Stage {
  readonly library = new Library();
  /** Of the sandbox that last took the agent. */
  sandboxPid = Number.NaN;
  readonly #folder = mkdtempSync(join(tmpdir(), "dormouse-demo-"));
  readonly #starting = LocalFleet.start({
    dataDir: join(this.#folder, "data"),
    port: 0,
    restart: false,
    env: { DORMOUSE_CONFIG: "none", DORMOUSE_LOG_LEVEL: "info" },
    onLog: (_, line) => {
      const { message, fields } = parseLogLine(line);
      if (message === "a sandbox took an agent") this.sandboxPid = fields.sandbox_pid as number;
    },
  });
  #fleet!: LocalFleet;
  #client!: Client;

  async open(): Promise<void> {
    this.#fleet = await this.#starting;
    this.#client = new Client({ url: this.#fleet.url, apiKey: this.#fleet.apiKey });
    // An agent's egress list is fixed when it is deployed, and the library's port is known only now.
    const host = JSON.stringify(await this.library.open());
    const source = JSON.stringify(join(import.meta.dirname, "librarian.ts"));
    const file = join(this.#folder, "agent.ts");
    await writeFile(file, `import { librarian } from ${source};\nexport default librarian(${host});\n`);
    await this.#client.deploy(await bundleAgent(file));
  }

  get node(): LocalService {
    return this.#fleet.services["pool-manager"][0] as LocalService;
  }

  session(id: string): Session<Librarian> {
    return this.#client.agent<Librarian>("librarian").session(id);
  }

  async close(): Promise<void> {
    this.library.close();
    // A fleet that failed to start has stopped itself, and `open` has said why.
    const fleet = await this.#starting.catch(() => undefined);
    await fleet?.stop();
    await rm(this.#folder, { recursive: true, force: true });
  }
}
