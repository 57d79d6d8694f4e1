import type { Duration } from "../protocol/duration.ts";
import type { DriverName } from "../protocol/manifest.ts";

/** Bytes, or a number with a unit such as `"512MiB"`. */
export type Size = number | `${number}${"kB" | "MB" | "GB" | "TB" | "KiB" | "MiB" | "GiB" | "TiB"}`;

/** Whatever is left out is the node's setting. A deploy that asks for what the node lacks fails. */
export interface SandboxOptions {
  driver?: DriverName;
  /** A Docker image, or under bubblewrap a name in the node's `rootFolders`. */
  image?: string;
  /** Read-only folders of the host, by their names in the node's `mounts`. */
  mounts?: string[];
  /** Needs Docker, and a node that allows GPUs. */
  gpus?: number | "all";
}

/** The node adds the secret to git's requests for repositories under `url`, so it never enters the sandbox. */
export interface GitAccess {
  url: string;
  /** The name given to `dormouse secret set`. */
  secret: string;
  /** Default: `x-access-token`. */
  username?: string;
}

/** None may be above the node's, which is the default. */
export interface CodeSandboxLimits {
  memory?: Size;
  cpus?: number;
  /** Processes and threads. */
  processes?: number;
  disk?: Size;
  commandTime?: Duration;
}

export interface CodeSandboxOptions extends SandboxOptions {
  /** The hosts that commands may reach, written as the agent's own `egress` is. Default: none. */
  egress?: string[];
  git?: GitAccess[];
  /** Paths in the workspace that are not stored, written as in `.gitignore`, such as `"node_modules"`. */
  exclude?: string[];
  /** Variables that every command gets. */
  env?: Record<string, string>;
  limits?: CodeSandboxLimits;
}
