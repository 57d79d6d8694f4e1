import type { AgentBody, Bundle, FleetBody, Page, SessionStatus, SessionSummary, TaskBody } from "../protocol/api.ts";
import { type Duration, toMilliseconds } from "../protocol/duration.ts";
import { hasEnded } from "../protocol/task-status.ts";
import { segment, taskPath } from "./paths.ts";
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

export interface AgentClient<Agent = unknown> {
  session(id: string): Session<Agent>;
  /** One page of its sessions. */
  sessions(options?: SessionPageOptions): Promise<Page<SessionSummary>>;
}

const secretPath = (name: string): string => `/v1/secrets/${segment("a secret's name", name)}`;

export class Client {
  readonly #transport: Transport;

  constructor(options: ClientOptions) {
    this.#transport = new Transport(options);
  }

  /** Write `agent<typeof myAgent>("name")` to type its input, output and state. */
  agent<Agent = unknown>(name: string): AgentClient<Agent> {
    const path = `/v1/agents/${segment("an agent's name", name)}/sessions`;
    return {
      session: (id) => new Session(this.#transport, `${path}/${segment("a session's id", id)}`),
      sessions: ({ signal, ...query } = {}) => this.#transport.request(path, { query, signal }),
    };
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
