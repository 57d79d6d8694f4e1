import { currentStrand } from "./current.ts";
import { real } from "./real.ts";

/** `performance.now()` counts from here in every sandbox, so that it reads the same in a replay. */
const TIME_ORIGIN = Date.UTC(2025, 0);

const now = (): number => currentStrand()?.now() ?? real.now();
const elapsed = (): number => now() - TIME_ORIGIN;

/** Points every clock at the turn's tape. They all tick in milliseconds. */
export function installClock(): void {
  const TapeDate = new Proxy(real.Date, {
    construct: (target, args, newTarget) =>
      Reflect.construct(target, args.length > 0 ? args : [now()], newTarget === TapeDate ? target : newTarget),
    apply: (target) => new target(now()).toString(),
  }) as DateConstructor;
  real.Date.now = now;
  real.Date.prototype.constructor = TapeDate;
  globalThis.Date = TapeDate;

  Object.defineProperties(performance, { now: { value: elapsed, writable: true }, timeOrigin: { value: TIME_ORIGIN } });
  const hrtime = ([seconds, nanoseconds]: [number, number] = [0, 0]): [number, number] => {
    const milliseconds = elapsed() - seconds * 1000 - nanoseconds / 1e6;
    return [Math.floor(milliseconds / 1000), (milliseconds % 1000) * 1e6];
  };
  process.hrtime = Object.assign(hrtime, { bigint: () => BigInt(elapsed()) * 1_000_000n });
  process.uptime = () => elapsed() / 1000;

  const formats = Intl.DateTimeFormat.prototype;
  const boundFormat = Object.getOwnPropertyDescriptor(formats, "format")?.get as () => (date: unknown) => string;
  const { formatToParts } = formats;
  Object.defineProperty(formats, "format", {
    get(this: Intl.DateTimeFormat) {
      return (date: unknown = now()) => boundFormat.call(this)(date);
    },
  });
  formats.formatToParts = function (date = now()) {
    return formatToParts.call(this, date);
  };
}
