import { Command, InvalidArgumentError } from "commander";
import { SYSTEMS } from "./systems/index.ts";
import { WORKLOADS } from "./workloads/index.ts";

export interface Options {
  workloads: string[];
  systems: string[];
  runs: number;
  quick?: boolean;
  seconds?: number;
  nodeOptions?: string;
  node?: string;
  json?: string;
}

const namesFrom = (known: object) => (text: string) => {
  const names = text.toLowerCase().split(",");
  if (names.every((name) => Object.hasOwn(known, name))) return [...new Set(names)];
  throw new InvalidArgumentError(`Choose from ${Object.keys(known).join(",")}.`);
};

function positive(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Write a whole number above 0.");
}

const PROFILING = `
To profile the five services under load (sandboxes take no flags):
  npm run bench -- -s dormouse -w w2 --seconds 30 --node-options "--cpu-prof --cpu-prof-dir=/tmp/profiles"`;

export const parseOptions = (): Options =>
  new Command("npm run bench --")
    .description("Measures Dormouse beside its peers, one at a time, through HTTP with default settings.")
    .option("-w, --workloads <names>", "separated by commas", namesFrom(WORKLOADS), Object.keys(WORKLOADS))
    .option("-s, --systems <names>", "separated by commas", namesFrom(SYSTEMS), Object.keys(SYSTEMS))
    .option("-r, --runs <count>", "alternating runs; each figure is their median", positive, 1)
    .option("-q, --quick", "a small fraction of the work, to see that it runs")
    .option("--seconds <count>", "keep up the load of w1, w2, w3 and w8 for this long", positive)
    .option("--node-options <flags>", "NODE_OPTIONS for the systems' own Node processes")
    .option("--node <path>", "the Node for everything (default: this one, or Node 24 if this is older than 22)")
    .option("--json <file>", "also write every run's figures to a file")
    .addHelpText("after", PROFILING)
    .parse()
    .opts<Options>();
