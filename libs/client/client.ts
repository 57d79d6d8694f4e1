import type {
  AgentBody,
  Bundle,
  FleetBody,
  Page,
  RollbackBody,
  SessionStatus,
  SessionSummary,
  TaskBody,
  VersionBody,
} from "../protocol/api.ts";
import { type Duration, toMilliseconds } from "../protocol/duration.ts";
import { hasEnded } from "../protocol/task-status.ts";
import { Backups } from "./backup.ts";
import { assertHeaderText, newIdempotencyKey } from "./idempotency-key.ts";
import { segment, taskPath } from "./paths.ts";
import { Sender } from "./sender.ts";
import { Session } from "./session.ts";
import { type CallOptions, type ClientOptions, Transport, WAIT_MS } from "./transport.ts";

export interface PageOptions extends CallOptions {
  limit?: number;
  /** The `next_cursor` of the page before. */
  cursor?: string;
}

export interface SessionPageOptions extends PageOptions {
  status?: SessionStatus;
  /** Of the session's id. */
  prefix?: string;
}

export interface TaskOptions extends CallOptions {
  /** How long to wait for it to end, up to 5 minutes. */
  wait?: Duration;
}

export interface RollbackOptions extends CallOptions {
  /** Default: the one that was current before. */
  version?: string;
  /** Sending the same key again goes no further back. Default: a new one. */
  idempotencyKey?: string;
}

export interface AgentClient<Agent = unknown> {
  session(id: string): Session<Agent>;
  /** One page of its sessions. */
  sessions(options?: SessionPageOptions): Promise<Page<SessionSummary>>;
  /** Its latest deploys, newest first. */
  versions(options?: CallOptions): Promise<VersionBody[]>;
  /** Makes an earlier version the current one. */
  rollback(options?: RollbackOptions): Promise<RollbackBody>;
}

const secretPath = (name: string): string => `/v1/secrets/${segment("a secret's name", name)}`;

export class Client {
  readonly backups: Backups;
  readonly #transport: Transport;

  constructor(options: ClientOptions) {
    this.#transport = new Transport(options);
    this.backups = new Backups(this.#transport);
  }

  /** Write `agent<typeof myAgent>("name")` to type its input, output and state. */
  agent<Agent = unknown>(name: string): AgentClient<Agent> {
    const path = `/v1/agents/${segment("an agent's name", name)}`;
    return {
      session: (id) => new Session(this.#transport, `${path}/sessions/${segment("a session's id", id)}`),
      sessions: ({ signal, ...query } = {}) => this.#transport.request(`${path}/sessions`, { query, signal }),
      versions: async ({ signal } = {}) =>
        (await this.#transport.request<Page<VersionBody>>(`${path}/versions`, { signal })).items,
      rollback: async ({ version, idempotencyKey = newIdempotencyKey(), signal } = {}) => {
        assertHeaderText("an idempotency key", idempotencyKey);
        const body = JSON.stringify({ version });
        return this.#transport.request(`${path}/rollback`, { method: "POST", body, idempotencyKey, signal });
      },
    };
  }

  /** Sends tasks to an agent that has this skill: to its best worker, unless a session is named. */
  skill<Agent = unknown>(name: string, { sessionId }: { sessionId?: string } = {}): Sender<Agent> {
    return new Sender(this.#transport, "/v1/tasks", { skill: name, session_id: sessionId });
  }

  /** One page of the deployed agents. */
  agents({ signal, ...query }: PageOptions = {}): Promise<Page<AgentBody>> {
    return this.#transport.request("/v1/agents", { query, signal });
  }

  async task<Output = unknown>(id: string, { wait = 0, signal }: TaskOptions = {}): Promise<TaskBody<Output>> {
    return this.#transport.request(taskPath(id), { waitMs: toMilliseconds(wait), signal });
  }

  /** Resolves once the task has ended: as cancelled, or as it had ended before. */
  async cancel(id: string, { signal }: CallOptions = {}): Promise<TaskBody> {
    for (;;) {
      const task = await this.#transport.request<TaskBody>(`${taskPath(id)}/cancel`, {
        method: "POST",
        waitMs: WAIT_MS,
        signal,
      });
      if (hasEnded(task)) return task;
    }
  }

  deploy(bundle: Bundle, { signal }: CallOptions = {}): Promise<AgentBody> {
    return this.#transport.request("/v1/agents", { method: "POST", body: JSON.stringify(bundle), signal });
  }

  /** Agents that declare the secret have the new value from their next turn on. */
  async setSecret(name: string, value: string, { signal }: CallOptions = {}): Promise<void> {
    await this.#transport.request(secretPath(name), {
      method: "PUT",
      body: JSON.stringify({ value }),
      signal,
    });
  }

  async deleteSecret(name: string, { signal }: CallOptions = {}): Promise<void> {
    await this.#transport.request(secretPath(name), { method: "DELETE", signal });
  }

  /** The names of the tenant's secrets. */
  async secrets({ signal }: CallOptions = {}): Promise<string[]> {
    const { items } = await this.#transport.request<Page<{ name: string }>>("/v1/secrets", { signal });
    return items.map(({ name }) => name);
  }

  /** The fleet's health. Needs a key of the tenant `default`. */
  status({ signal }: CallOptions = {}): Promise<FleetBody> {
    return this.#transport.request("/v1/fleet", { signal });
  }
}
