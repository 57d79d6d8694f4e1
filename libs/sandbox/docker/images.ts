import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import type Docker from "dockerode";
import { DormouseError, messageOf } from "../../protocol/errors.ts";
import { messagesOf, statusOf } from "./engine.ts";

export const DEFAULT_IMAGE = "dormouse-sandbox";
/** A name with a registry, tag or digest. It becomes part of a URL's path. */
const IMAGE_NAME = /^(?!.*\.\.)[a-z0-9][\w.:/@-]*$/i;

const dockerfileFolder = (): string =>
  join(dirname(createRequire(import.meta.url).resolve("dormouse-agents/package.json")), "deploy/sandbox");

/** A pull or a build answers 200 at once, and tells of a failure in one of its lines. */
async function follow(progress: NodeJS.ReadableStream): Promise<void> {
  for await (const { error } of messagesOf<{ error?: string }>(progress)) if (error) throw new Error(error);
}

export async function buildDefaultImage(docker: Docker, options: Docker.ImageBuildOptions = {}): Promise<void> {
  const context = { context: dockerfileFolder(), src: ["Dockerfile"] };
  await follow(await docker.buildImage(context, { t: DEFAULT_IMAGE, forcerm: true, ...options }));
}

/** An engine's images. Each is looked up at every use, since anyone may remove it. */
export class Images {
  readonly #docker: Docker;
  readonly #onFetch: (name: string) => void;
  readonly #pending = new Map<string, Promise<Docker.ImageInspectInfo>>();

  constructor(docker: Docker, onFetch: (name: string) => void) {
    this.#docker = docker;
    this.#onFetch = onFetch;
  }

  ensure(name: string): Promise<Docker.ImageInspectInfo> {
    const pending = this.#pending.get(name) ?? this.#find(name).finally(() => this.#pending.delete(name));
    this.#pending.set(name, pending);
    return pending;
  }

  async #find(name: string): Promise<Docker.ImageInspectInfo> {
    if (!IMAGE_NAME.test(name))
      throw new DormouseError("invalid_config", `${JSON.stringify(name)} is not the name of an image`);
    const image = this.#docker.getImage(name);
    try {
      return await image.inspect().catch(async (error) => {
        if (statusOf(error) !== 404) throw error;
        this.#onFetch(name);
        await (name === DEFAULT_IMAGE ? buildDefaultImage(this.#docker) : follow(await this.#docker.pull(name)));
        return image.inspect();
      });
    } catch (cause) {
      const advice =
        name === DEFAULT_IMAGE
          ? `Build it with: docker build -t ${name} ${dockerfileFolder()}`
          : `If its registry needs a login, run on each engine: docker pull ${name}`;
      const message = `Could not get the image ${name}: ${messageOf(cause).trim()}\n${advice}`;
      throw new DormouseError("unavailable", message, { cause });
    }
  }
}
