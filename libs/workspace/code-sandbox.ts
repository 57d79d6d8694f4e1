import type { Duplex } from "node:stream";
import { DormouseError, messageOf } from "../protocol/errors.ts";
import type { FileChange, Launch } from "../protocol/workspace.ts";
import type { Sandbox, SandboxExit, SandboxLimits } from "../sandbox/driver.ts";
import type { FileTree } from "../session/file-tree.ts";
import { type Command, type CommandResult, GuestCommands, type OnOutput } from "./guest-commands.ts";
import { assertEnvironment, assertText, checkedLaunch } from "./launch-checks.ts";
import { type Collected, Mirror } from "./mirror.ts";
import type { Packs } from "./packs.ts";
import { SupervisorLink } from "./supervisor-link.ts";

const MAX_NAME_BYTES = 256;

export interface BackgroundProcess {
  running: boolean;
  exitCode?: number;
  /** The last of each stream. */
  stdout: string;
  stderr: string;
}

/** A running code sandbox, as its node uses it. Only one of `restore`, `collect` and `rescan` may run at a time. */
export class CodeSandbox {
  readonly sandbox: Sandbox;
  readonly exited: Promise<SandboxExit>;
  /** A program inside has connected to the proxy. */
  onConnection: (socket: Duplex) => void = (socket) => socket.destroy();
  readonly #limits: SandboxLimits;
  readonly #link: SupervisorLink;
  readonly #commands: GuestCommands;
  readonly #mirror: Mirror;
  #configured = "";

  private constructor(sandbox: Sandbox, limits: SandboxLimits) {
    this.sandbox = sandbox;
    this.#limits = limits;
    this.#link = new SupervisorLink(sandbox, limits);
    this.#link.onConnection = (socket) => this.onConnection(socket);
    this.exited = this.#link.exited;
    this.#commands = new GuestCommands(this.#link, sandbox);
    this.#mirror = new Mirror(this.#link, this.#commands, limits.diskBytes);
  }

  /** Resolves once the supervisor answers. Otherwise the sandbox is gone by the time that it rejects. */
  static async open(sandbox: Sandbox, limits: SandboxLimits): Promise<CodeSandbox> {
    const opened = new CodeSandbox(sandbox, limits);
    opened.configure({ exclude: [], env: {} });
    try {
      await opened.ping();
      return opened;
    } catch (error) {
      opened.destroy();
      const { stderr } = await opened.exited;
      throw new DormouseError("unavailable", `${messageOf(error)}, as it started. ${stderr}`.trim());
    }
  }

  get isDead(): boolean {
    return this.#link.isDead;
  }

  destroy(): void {
    this.#link.destroy();
  }

  async ping(): Promise<void> {
    await this.#link.call("ping", {});
  }

  /** As the sandbox's own, but a request that is under way does not time out meanwhile. */
  pause(): Promise<void> {
    this.#link.isPaused = true;
    return this.sandbox.pause();
  }

  resume(): Promise<void> {
    this.#link.isPaused = false;
    return this.sandbox.resume();
  }

  /** As in git, `exclude` does not apply to what is in the tree already. `env` is for every later launch. */
  configure({ exclude, env }: { exclude: string[]; env: Record<string, string> }): void {
    const configured = JSON.stringify([exclude, env]);
    if (configured === this.#configured) return;
    assertEnvironment(env);
    const { diskBytes, processes } = this.#limits;
    this.#link.send({ type: "configure", settings: { exclude, env, diskBytes, processes } });
    this.#configured = configured;
  }

  /** `onOutput` is called for one chunk at a time. After a time-out or an abort it resolves once the tree is dead. */
  run(command: Command, onOutput: OnOutput, signal: AbortSignal): Promise<CommandResult> {
    return this.#commands.run(command, onOutput, signal);
  }

  /** Starts a background process, after stopping one of the same name. */
  async spawn(name: string, launch: Launch): Promise<void> {
    assertText("the process's name", name, MAX_NAME_BYTES);
    await this.#link.call("spawn", { name, launch: checkedLaunch(launch) });
  }

  async inspect(name: string): Promise<BackgroundProcess | undefined> {
    assertText("the process's name", name, MAX_NAME_BYTES);
    const found = await this.#link.call("inspect", { name });
    if (!found) return undefined;
    const { stdout, stderr, ...ending } = found;
    const running = ending.exitCode === undefined;
    return { running, ...ending, stdout: Buffer.from(stdout).toString(), stderr: Buffer.from(stderr).toString() };
  }

  /** SIGTERM, then SIGKILL, to its whole tree. It can still be inspected. */
  async stop(name: string): Promise<void> {
    assertText("the process's name", name, MAX_NAME_BYTES);
    await this.#link.call("stop", { name });
  }

  /** Call just before these changes are applied to `tree`, and the next `restore` costs only them. */
  expect(tree: FileTree, changes: FileChange[]): void {
    this.#mirror.expect(tree, changes);
  }

  /** Makes the workspace inside equal to `tree`. Changes inside that no scan has seen are left as they are. */
  restore(tree: FileTree, packs: Packs): Promise<void> {
    return this.#mirror.restore(tree, packs);
  }

  /** Gives what has changed inside, once its bytes are durable. The caller applies the changes to `tree`. */
  collect(tree: FileTree, packs: Packs, maxFiles: number, thorough = false): Promise<Collected> {
    return this.#mirror.collect(tree, packs, maxFiles, thorough);
  }

  /** Notes what has changed inside, so that `restore` undoes it. If that fails, the sandbox is destroyed. */
  rescan(): Promise<{ changed: boolean; busy: boolean }> {
    return this.#mirror.rescan();
  }
}
