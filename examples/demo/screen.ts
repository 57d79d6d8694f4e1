import { setTimeout as sleep } from "node:timers/promises";
import { styleText } from "node:util";

/** Lets a person keep up. */
const READING_MS = process.stdout.isTTY ? 900 : 0;

export const paint = (style: Parameters<typeof styleText>[0], text: string): string =>
  process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, text) : text;

export const say = (text = ""): void => console.log(text && `   ${text}`);

export const row = (label: string, text: string): void => say(`${paint("cyan", label.padEnd(18))}${text}`);

export function headingAtOnce(title: string, explanation: string): void {
  console.log(`\n${paint("bold", title)}`);
  say(paint("dim", explanation));
}

export async function heading(title: string, explanation: string): Promise<void> {
  await sleep(READING_MS);
  headingAtOnce(title, explanation);
}

/** Shows a claim, and ends the demo if it is false. */
export function claim(isTrue: boolean, text: string): void {
  say(isTrue ? `${paint("green", "✓")} ${text}` : paint("red", `✗ ${text}`));
  if (!isTrue) throw new Error(`this did not hold: ${text}`);
}

export function since(startedAt: number): string {
  const ms = performance.now() - startedAt;
  return paint("bold", ms < 1000 ? `${ms.toFixed(ms < 100 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`);
}
