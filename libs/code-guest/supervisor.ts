import type { Duplex } from "node:stream";
import {
  type CallName,
  type Calls,
  type FromCodeGuest,
  MAX_ERROR_LENGTH,
  type Settings,
  type ToCodeGuest,
} from "../protocol/code-guest.ts";
import { refusalOf } from "../protocol/errors.ts";
import { FrameReader, FrameWriter } from "../protocol/frames.ts";
import { type Lane, Lanes } from "../protocol/lanes.ts";
import { Background } from "./background.ts";
import type { Census } from "./census.ts";
import { Commands } from "./commands.ts";
import { Files } from "./files.ts";
import { Shells } from "./shell.ts";

export const ANY_SIZE = { messageBytes: Number.POSITIVE_INFINITY, attachmentBytes: Number.POSITIVE_INFINITY };

type Answer<Name extends CallName> = Calls[Name][1] extends null ? unknown : Calls[Name][1] | Promise<Calls[Name][1]>;
type Handlers = { [Name in CallName]: (request: Calls[Name][0]) => Answer<Name> };

/** Answers the node. */
export class Supervisor {
  /** What jobs start with, beneath the node's settings. */
  readonly environment: NodeJS.ProcessEnv = { ...process.env };
  readonly #channel: Duplex;
  readonly #send: (message: FromCodeGuest) => void;
  readonly #handlers: Handlers;
  readonly #lanes: Lanes;
  readonly #shells: Shells;
  readonly #commands: Commands;
  readonly #files: Files;
  #lastLane = 0;

  constructor(census: Census, channel: Duplex) {
    const writer = new FrameWriter<FromCodeGuest>(channel);
    this.#channel = channel;
    this.#send = (message) => writer.send(message);
    this.#lanes = new Lanes(this.#send);
    this.#shells = new Shells(census);
    this.#commands = new Commands(this.#shells, this.#lanes);
    this.#files = new Files(this.#commands);
    const [commands, files, background] = [this.#commands, this.#files, new Background(this.#shells)];
    this.#handlers = {
      ping: () => {},
      run: (request) => commands.run(request),
      kill: ({ command }) => commands.kill(command),
      clearUp: ({ job }) => commands.clearUp(job),
      spawn: ({ name, launch }) => background.spawn(name, launch),
      inspect: ({ name }) => background.inspect(name),
      stop: ({ name }) => background.stop(name),
      scan: (request) => files.scan(request),
      nextPage: () => files.nextPage(),
      fingerprint: () => files.fingerprint(),
      read: ({ ranges }) => files.read(ranges),
      pin: ({ path }) => files.pin(path),
      amend: ({ changes }) => files.amend(changes),
      place: ({ changes }) => files.place(changes),
      write: (request) => files.write(request),
      seal: () => files.seal(),
    };
  }

  listen(): void {
    const reader = new FrameReader(ANY_SIZE);
    this.#channel.on("data", (chunk: Buffer) => reader.read(chunk, (message) => this.#receive(message as ToCodeGuest)));
  }

  connect(): Lane {
    this.#send({ type: "connection", lane: --this.#lastLane });
    return this.#lanes.open(this.#lastLane);
  }

  #receive(message: ToCodeGuest): void {
    if (message.type === "call") void this.#answer(message);
    else if (message.type === "configure") this.#configure(message.settings);
    else this.#lanes.receive(message);
  }

  #configure(settings: Settings): void {
    this.#shells.environment = { ...this.environment, ...settings.env };
    this.#commands.maxProcesses = settings.processes;
    this.#files.settings = settings;
  }

  async #answer({ id, name, request }: Extract<ToCodeGuest, { type: "call" }>): Promise<void> {
    try {
      this.#send({ type: "answer", id, answer: (await this.#handlers[name](request as never)) ?? null });
    } catch (error) {
      const { code, message } = refusalOf(error);
      const known = code === "invalid_request" || code === "limit_exceeded" ? code : "internal";
      this.#send({ type: "failure", id, code: known, message: message.slice(0, MAX_ERROR_LENGTH) });
    }
  }
}
