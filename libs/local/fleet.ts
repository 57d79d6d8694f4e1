import type { ServiceName } from "../protocol/api.ts";
import { DormouseError, messageOf } from "../protocol/errors.ts";
import { DataFolder } from "./data-folder.ts";
import { LocalService } from "./fleet-service.ts";
import { FleetSettings } from "./fleet-settings.ts";
import { Supervisor } from "./fleet-supervisor.ts";
import { freePort } from "./ports.ts";
import { type LocalServer, startNats, startRedis } from "./servers.ts";
import type { Launched } from "./servers-launch.ts";

interface FleetOptions {
  dataDir: string;
  /** The first gateway's port, which must be free. */
  port?: number;
  /** Without `port`: the port to take if it is free. */
  preferredPort?: number;
  apiKey?: string;
  /** Added to our own environment, whose `DORMOUSE_*` settings the services get, with those of the settings file. */
  env?: NodeJS.ProcessEnv;
  /** Default: one of each. */
  counts?: Partial<Record<ServiceName, number>>;
  /** Whether to start again whatever dies. Default: true. */
  restart?: boolean;
  /** Gets each line of each service and server. */
  onLog?(name: string, line: string): void;
}

/** Each stage needs the later ones to finish its work. */
const STOP_ORDER = [
  ["gateway"],
  ["scheduler"],
  ["pool-manager"],
  ["state-store", "monitor"],
  ["nats-server", "redis-server"],
];

const PORT_TAKEN = /EADDRINUSE|in use/;
const PORT_TRIES = 5;

/** Private NATS and Redis servers and the five services, as child processes that never outlive this one. */
export class LocalFleet {
  nats!: LocalServer;
  redis!: LocalServer;
  readonly services: Record<ServiceName, LocalService[]> = {
    gateway: [],
    scheduler: [],
    "pool-manager": [],
    "state-store": [],
    monitor: [],
  };
  readonly #options: FleetOptions;
  readonly #supervised: { name: string; supervisor: Supervisor }[] = [];
  readonly #folder: DataFolder;
  readonly #unlock: () => void;
  #settings!: FleetSettings;
  #stopping: Promise<void> | undefined;

  static async start(options: FleetOptions): Promise<LocalFleet> {
    const fleet = new LocalFleet(options);
    try {
      await fleet.#start();
      return fleet;
    } catch (error) {
      await fleet.stop();
      throw error;
    }
  }

  private constructor(options: FleetOptions) {
    this.#options = options;
    this.#folder = new DataFolder(options.dataDir);
    this.#unlock = this.#folder.lock();
  }

  get apiKey(): string {
    return this.#settings.apiKey;
  }

  /** Of every gateway. */
  get urls(): string[] {
    return this.services.gateway.map(({ port }) => this.#settings.urlOf(port));
  }

  get url(): string {
    const [url] = this.urls;
    if (!url) throw new DormouseError("unavailable", "this fleet has no gateway");
    return url;
  }

  /** Starts one more process of a service, which may have variables of its own. Resolves when it is ready. */
  async add(service: ServiceName, env?: NodeJS.ProcessEnv): Promise<LocalService> {
    const started = await this.#launch(service, undefined, env);
    this.services[service].push(started);
    return started;
  }

  stop(): Promise<void> {
    this.#stopping ??= this.#stop();
    return this.#stopping;
  }

  async #start(): Promise<void> {
    const { env, apiKey, counts } = this.#options;
    this.#settings = new FleetSettings(
      { ...process.env, ...env, ...(apiKey && { DORMOUSE_API_KEY: apiKey }) },
      this.#folder,
    );
    await this.#startServers();
    await Promise.all(
      (Object.keys(this.services) as ServiceName[]).map(async (service) => {
        const starts = Array.from({ length: counts?.[service] ?? 1 }, (_, index) =>
          service === "gateway" && index === 0 ? this.#launchFirstGateway() : this.#launch(service),
        );
        this.services[service].push(...(await Promise.all(starts)));
      }),
    );
    if (this.urls.length > 0) this.#folder.announce(this.url);
  }

  async #startServers(): Promise<void> {
    const { partitions } = this.#settings;
    const folder = this.#folder;
    const supervise = (server: LocalServer) => this.#supervise(server);
    const starts = [
      startNats({ dir: folder.pathOf("nats"), partitions, onLine: this.#logOf("nats-server") }).then(supervise),
      startRedis({ dir: folder.pathOf("redis"), onLine: this.#logOf("redis-server") }).then(supervise),
    ] as const;
    // If one fails, the other must be known before it can be stopped.
    await Promise.allSettled(starts);
    [this.nats, this.redis] = await Promise.all(starts);
  }

  #launchFirstGateway(): Promise<LocalService> {
    const { port = this.#settings.port, preferredPort } = this.#options;
    if (port) return this.#spawn("gateway", port);
    return this.#launch("gateway", port === 0 ? undefined : preferredPort);
  }

  /** A gateway is told its port, so that it has the same one after a restart. */
  async #launch(service: ServiceName, preferredPort?: number, env?: NodeJS.ProcessEnv): Promise<LocalService> {
    if (service !== "gateway") return this.#spawn(service, 0, env);
    for (let tries = 1; ; tries++) {
      try {
        return await this.#spawn(service, (tries === 1 && preferredPort) || (await freePort()), env);
      } catch (error) {
        if (tries === PORT_TRIES || !PORT_TAKEN.test(messageOf(error))) throw error;
      }
    }
  }

  async #spawn(service: ServiceName, port: number, env?: NodeJS.ProcessEnv): Promise<LocalService> {
    if (this.#stopping) throw new DormouseError("unavailable", "the fleet has been stopped");
    const own = { natsUrl: this.nats.url, redisUrl: this.redis.url, port: String(port) };
    const member = new LocalService(
      service,
      { ...this.#settings.environmentFor(service, own), ...env },
      this.#logOf(service),
    );
    await this.#supervise(member).restart();
    return member;
  }

  #supervise<Member extends Launched>(member: Member): Member {
    const { name } = member.child;
    const warn = (msg: string) => this.#logOf(name)(JSON.stringify({ level: "warn", time: Date.now(), msg }));
    this.#supervised.push({ name, supervisor: new Supervisor(member, this.#options.restart ?? true, warn) });
    return member;
  }

  #logOf(name: string): (line: string) => void {
    return (line) => this.#options.onLog?.(name, line);
  }

  async #stop(): Promise<void> {
    for (const stage of STOP_ORDER) {
      const members = this.#supervised.filter(({ name }) => stage.includes(name));
      await Promise.all(members.map(({ supervisor }) => supervisor.stop()));
    }
    this.#unlock();
  }
}
