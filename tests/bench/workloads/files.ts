import { createHash, randomBytes } from "node:crypto";
import { randomText } from "../archive.ts";
import { FILE_INTERFACES, requestFile } from "../file-interfaces.ts";
import { runLoad } from "../load.ts";
import type { DormouseComputers } from "../systems/dormouse-computers.ts";
import { checked, timed } from "../timed.ts";
import { watchPeakGrowth } from "../usage.ts";
import { type Figure, latencyFigure, onComputers, type Scale } from "./workload.ts";

const LARGE_MB = 400;
const MAX_GROWTH_MB = 100;
const SMALL_BYTES = 1000;
const WARM_UP_MS = 1000;
const MEASURED_MS = 2000;

const md5Of = (chunks: Buffer[]): string =>
  chunks.reduce((hash, chunk) => hash.update(chunk), createHash("md5")).digest("hex");

async function largeFile(system: DormouseComputers, scale: Scale): Promise<Figure[]> {
  const megabytes = scale.of(LARGE_MB);
  const content = randomBytes(megabytes * 1e6);
  // The clock tells the command's own time from that of moving its files.
  const command = `date +%s%3N; md5sum < in; rm in; head -c ${content.length} /dev/urandom | tee out | md5sum; date +%s%3N`;
  await system.settle();
  const peakGrowth = watchPeakGrowth(system.processes());

  const put = await timed(async () => (await requestFile(system, "large", "in", content)).text());
  const sentAt = Date.now();
  const ran = await system.first("large", command);
  const [startedAt, read, written, endedAt] = ran.result.match(/\w+/g);
  const got = await timed(async () => (await requestFile(system, "large", "out")).toArray());
  const growth = peakGrowth();
  checked({ ...ran, result: read }, md5Of([content]));
  checked({ ...got, result: md5Of(got.result) }, written);

  const stages = {
    PUT: put.ms,
    "into the sandbox": Number(startedAt) - sentAt,
    "out of the sandbox": sentAt + ran.ms - Number(endedAt),
    GET: got.ms,
  };
  const name = `${megabytes} MB file`;
  const most = Math.max(...Object.keys(system.fleet.services).map((service) => growth[service]));
  return [
    ...Object.entries(stages).map(
      ([stage, ms]): Figure => ({
        name: `${name}, ${stage}`,
        value: megabytes / (ms / 1000),
        unit: "MB/s",
        targets: {},
      }),
    ),
    {
      name: `${name}, most that a service grew`,
      value: most,
      unit: "MB",
      targets: {},
      under: MAX_GROWTH_MB,
      breakdowns: { "peak RSS growth MB": growth },
    },
  ];
}

async function smallFiles(system: DormouseComputers, scale: Scale): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const [name, open] of Object.entries(FILE_INTERFACES)) {
    const { write, read } = open(system, `small-${figures.length}`);
    const writeAndRead = async (ms: number) => {
      const times = { write: [], read: [] };
      await runLoad({ ms: scale.of(ms) }, async () => {
        const content = randomText(SMALL_BYTES);
        times.write.push((await timed(() => write("note", content))).ms);
        times.read.push(checked(await timed(() => read("note")), content));
      });
      return times;
    };
    await writeAndRead(WARM_UP_MS);
    for (const [verb, times] of Object.entries(await writeAndRead(MEASURED_MS)))
      figures.push(latencyFigure(`1 KB file, ${verb} by ${name}`, {}, times));
  }
  return figures;
}

export const files = onComputers(
  async (system: DormouseComputers, scale) => [
    ...(await largeFile(system, scale)),
    ...(await smallFiles(system, scale)),
  ],
  ["dormouse"],
);
