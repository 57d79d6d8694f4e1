import { execFile } from "node:child_process";
import { mkdir, symlink, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { runInNewContext } from "node:vm";
import { build } from "esbuild";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Client } from "../../libs/client/index.ts";
import { until } from "../support/fleet.ts";
import { historyOf, type ProbeFleet, startProbeFleet } from "../support/probe.ts";

let probe: ProbeFleet;

beforeAll(async () => {
  probe = await startProbeFleet();
  await mkdir(join(probe.folder, "node_modules"));
  await symlink(resolve("."), join(probe.folder, "node_modules/dormouse-agents"));
});
afterAll(() => probe?.stop());

test("across a killed gateway a task runs once, and a stream gives every event once", async () => {
  const keys = [];
  const spy = (url, init) => {
    if (init.method === "POST") keys.push(init.headers["idempotency-key"]);
    return fetch(url, init);
  };
  const { url, apiKey, services } = probe.fleet;
  const session = new Client({ url, apiKey, fetch: spy }).agent("probe").session("killed");
  const seen = [];
  const following = (async () => {
    for await (const event of session.events()) if (seen.push(event) && event.type === "session.hibernated") break;
  })();
  const output = session.run({ emit: ["before"], hold: "killed" });
  const release = await probe.held("killed");
  await until(() => seen.some(({ type }) => type === "note"));

  const [gateway] = services.gateway;
  gateway.child.kill("SIGKILL");
  await gateway.child.exited;
  release();
  const sentWhileDown = probe.session("killed").run({ emit: ["after"] });
  await gateway.restart();

  expect([(await output).turn, (await sentWhileDown).turn]).toEqual([1, 2]);
  expect(keys.length).toBeGreaterThan(1);
  expect(new Set(keys).size).toBe(1);
  await session.hibernate();
  await following;
  expect(seen).toEqual(await historyOf(session));
  expect(seen.filter(({ type }) => type === "note").map(({ data }) => data)).toEqual(["before", "after"]);
});

test("the package's client, bundled for a browser, works with only a browser's globals", async () => {
  const { outputFiles, metafile } = await build({
    stdin: { contents: 'export * from "dormouse-agents/client"', resolveDir: probe.folder },
    ...{ bundle: true, platform: "browser", globalName: "bundled", write: false, metafile: true },
  });
  expect(Object.values(metafile.outputs)[0].imports).toEqual([]);
  const globals = { fetch, URL, AbortController, TextDecoderStream, crypto, performance, setTimeout, clearTimeout };
  const bundled = runInNewContext(`${outputFiles[0].text}; bundled`, globals);
  const { url, apiKey } = probe.fleet;
  const session = new bundled.Client({ url, apiKey }).agent("probe").session("browser");
  expect(await session.run({ echo: "é", hibernate: true })).toBe("é");
  expect((await historyOf(session)).at(-2).data.output).toBe("é");
});

test("input, output and state take their types from the agent", async () => {
  const source = `
    import { defineAgent } from "dormouse-agents";
    import { Client } from "dormouse-agents/client";
    const agent = defineAgent({
      name: "typed",
      state: () => ({ total: 0 }),
      onTask: async (ctx, input: { add: number }) => String((ctx.state.total += input.add)),
    });
    const session = new Client({ url: "", apiKey: "" }).agent<typeof agent>("typed").session("s");
    export const right: [string, number] = [await session.run({ add: 1 }), (await session.get()).state.total];
    await session.send({ add: true });
    export const output: null = await session.run({ add: 1 });
    export const state: null = (await session.get()).state;`;
  await writeFile(join(probe.folder, "typed.mts"), source);
  const flags = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2023", "typed.mts"];
  const check = promisify(execFile)(resolve("node_modules/.bin/tsc"), flags, { cwd: probe.folder });
  const { stdout } = await check.catch((failure) => failure);
  expect(stdout.match(/(?<=error TS\d+: ).*/g)).toEqual([
    "Type 'boolean' is not assignable to type 'number'.",
    "Type 'string' is not assignable to type 'null'.",
    "Type '{ total: number; }' is not assignable to type 'null'.",
  ]);
});
