import { mkdtempSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { bundleAgent } from "../../libs/bundler/bundle.ts";
import { Client, type Session } from "../../libs/client/index.ts";
import { LocalFleet } from "../../libs/local/fleet.ts";
import type { LocalService } from "../../libs/local/fleet-service.ts";
import type analyst from "./agents/analyst.ts";
import type { crawlerOf } from "./agents/crawler.ts";
import type writer from "./agents/writer.ts";
import { Site } from "./site.ts";

interface Agents {
  crawler: ReturnType<typeof crawlerOf>;
  analyst: typeof analyst;
  writer: typeof writer;
}

export const AGENTS = ["crawler", "analyst", "writer"] as const;

const fileOf = (agent: keyof Agents): string => join(import.meta.dirname, "agents", `${agent}.ts`);

/** What the demo runs on: a real fleet in a temporary folder, with the three agents deployed, and the site. */
export class Stage {
  readonly site = new Site();
  readonly #folder = mkdtempSync(join(tmpdir(), "dormouse-demo-"));
  readonly #starting = LocalFleet.start({
    dataDir: join(this.#folder, "data"),
    port: 0,
    restart: false,
    env: { DORMOUSE_CONFIG: "none" },
  });
  #fleet!: LocalFleet;
  #client!: Client;

  async open(): Promise<void> {
    this.#fleet = await this.#starting;
    this.#client = new Client({ url: this.#fleet.url, apiKey: this.#fleet.apiKey });
    // An agent's egress list is fixed when it is deployed, and the site's port is known only now.
    const [source, host] = [fileOf("crawler"), await this.site.open()].map((text) => JSON.stringify(text));
    const crawler = join(this.#folder, "crawler.ts");
    await writeFile(crawler, `import { crawlerOf } from ${source};\nexport default crawlerOf(${host});\n`);
    for (const file of [crawler, fileOf("analyst"), fileOf("writer")])
      await this.#client.deploy(await bundleAgent(file));
  }

  get node(): LocalService {
    return this.#fleet.services["pool-manager"][0] as LocalService;
  }

  session<Name extends keyof Agents>(agent: Name): Session<Agents[Name]> {
    return this.#client.agent<Agents[Name]>(agent).session("manual");
  }

  async close(): Promise<void> {
    this.site.close();
    // A fleet that failed to start has stopped itself, and `open` has said why.
    const fleet = await this.#starting.catch(() => undefined);
    await fleet?.stop();
    await rm(this.#folder, { recursive: true, force: true });
  }
}
