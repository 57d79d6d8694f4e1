import { INTERFACES } from "../interfaces.ts";
import { runLoad } from "../load.ts";
import { messageAt } from "../messages.ts";
import { deploy } from "../systems/dormouse-fleet.ts";
import { type Figure, latencyFigure, onlyDormouse } from "./workload.ts";

/** Large inputs are counted as well as timed, since each one stays in the store. */
const SIZES = [
  { size: "200 B", bytes: 200, count: Number.POSITIVE_INFINITY },
  { size: "1 MB", bytes: 1_000_000, count: 30 },
];
const WARM_UP_MS = 1000;
const MEASURED_MS = 2000;

export const interfaceLatency = onlyDormouse(async (system, scale) => {
  await deploy(system.fleet, "plain");
  const prose = Array.from({ length: 6000 }, (_, index) => messageAt(index).content).join("");
  const figures: Figure[] = [];
  for (const { size, bytes, count } of SIZES) {
    for (const [name, open] of Object.entries(INTERFACES)) {
      const caller = await open(system, `session-${figures.length}`);
      let turns = 0;
      const turn = async () => {
        // No two inputs are the same, since a repeated blob is stored once.
        const output = await caller.turn(String(++turns).padEnd(8) + prose.slice(0, bytes - 8));
        if (output !== `${turns} ${bytes}`) throw new Error(`turn ${turns} by ${name} gave ${JSON.stringify(output)}`);
      };
      try {
        await runLoad({ count: scale.of(count / 3), ms: scale.of(WARM_UP_MS) }, turn);
        const { latenciesMs } = await runLoad({ count: scale.of(count), ms: scale.of(MEASURED_MS) }, turn);
        figures.push(latencyFigure(`${name}, ${size}`, {}, latenciesMs));
      } finally {
        await caller.close?.();
      }
    }
  }
  return figures;
});
