/** What the agent does. Every system runs this code, and adds only its own way to keep state and record a step. */

export interface Message {
  role: string;
  content: string;
}

export interface Memory {
  /** How many messages it has ever been sent. */
  heard: number;
  messages: Message[];
}

export interface Input {
  messages: Message[];
  /** How many of the latest messages to keep. Default: all. */
  keep?: number;
  /** How many recorded steps come first. */
  steps?: number;
  /** Each step logs its number, and this one takes `STALL_MS`, so that it can be killed. */
  stallIn?: number;
}

export interface Reply {
  heard: number;
  kept: number;
  /** The start of the oldest message kept. */
  oldest: string;
  stepBytes: number;
}

type Step = (name: string, body: () => string | Promise<string>) => PromiseLike<string>;

export const STEP_BYTES = 1024;
export const STALL_MS = 200;
export const STEP_LINE = /running step (\d+)/;

export const emptyMemory = (): Memory => ({ heard: 0, messages: [] });

export const startOf = ({ content }: Message): string => content.slice(0, 24);

/** Letters that do not compress, made cheaply enough not to be what is measured. */
function stepResult(seed: number): string {
  const bytes = Buffer.allocUnsafe(STEP_BYTES);
  for (let index = 0, bits = seed; index < STEP_BYTES; index++) {
    bits = (Math.imul(bits, 1664525) + 1013904223) | 0;
    bytes[index] = 97 + ((bits >>> 16) % 26);
  }
  return bytes.toString("latin1");
}

async function watchedStep(number: number, stalls: boolean): Promise<string> {
  console.log(`running step ${number}`);
  if (stalls) await new Promise((resolve) => setTimeout(resolve, STALL_MS));
  return stepResult(number);
}

export async function takeTurn(memory: Memory, { messages, keep, steps = 0, stallIn }: Input, step: Step) {
  const seed = memory.heard * steps;
  let stepBytes = 0;
  for (let number = 1; number <= steps; number++) {
    const body = () => (stallIn ? watchedStep(number, number === stallIn) : stepResult(seed + number));
    stepBytes += (await step(`step-${number}`, body)).length;
  }
  memory.heard += messages.length;
  memory.messages.push(...messages);
  if (keep) memory.messages = memory.messages.slice(-keep);
  const kept = memory.messages.length;
  return { heard: memory.heard, kept, oldest: startOf(memory.messages[0]), stepBytes } satisfies Reply;
}
