import type { Protocol } from "../platform/settings-models.ts";

export interface Route {
  protocol: Protocol;
  /** After `/v1`. */
  path: string;
  /** What `"default"` means when the settings do not say. */
  defaultModel: string;
  /** `models.default` names a model that writes, which does not suit this route. */
  embeds?: true;
  /** Its streams count tokens only when asked to. */
  usageOnRequest?: true;
  /** It uses no tokens. */
  free?: true;
}

const OPENAI = { protocol: "openai", defaultModel: "gpt-4.1-mini" } as const;
const ANTHROPIC = { protocol: "anthropic", defaultModel: "claude-haiku-4-5" } as const;

export const ROUTES: Route[] = [
  { ...OPENAI, path: "/chat/completions", usageOnRequest: true },
  { ...OPENAI, path: "/responses" },
  { ...OPENAI, path: "/embeddings", defaultModel: "text-embedding-3-small", embeds: true },
  { ...ANTHROPIC, path: "/messages" },
  { ...ANTHROPIC, path: "/messages/count_tokens", free: true },
];

/** SDKs differ on whether a base URL includes `/v1`, so it may come once, twice or not at all. */
export function routeOf(url: string): Route | undefined {
  const path = URL.canParse(url) && new URL(url).pathname.replace(/^(?:\/v1){1,2}/, "");
  return ROUTES.find((route) => route.path === path);
}
