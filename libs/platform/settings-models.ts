/** The forms of `models.providers` and `models.aliases`. */

import { NAME, NAME_RULE } from "../protocol/address.ts";
import { apiKey, url } from "./settings-kinds.ts";
import { isObject, objectOf } from "./settings-objects.ts";

export type Protocol = "openai" | "anthropic";

export interface DeclaredProvider {
  protocol: Protocol;
  baseUrl: string;
  keys?: (string | { env: string })[];
  requestsPerMinute?: number;
  tokensPerMinute?: number;
}

const isVariable = (key: unknown): boolean =>
  isObject(key) && typeof key.env === "string" && /^[A-Za-z_]\w*$/.test(key.env);
const isKey = (key: unknown): boolean => (typeof key === "string" ? !!apiKey.parse(key) : isVariable(key));
const isRate = (rate: unknown = 1): boolean => Number.isSafeInteger(rate) && (rate as number) > 0;

/** A user and password would not be sent, so they are refused. */
export const isBaseUrl = (text: unknown): boolean =>
  typeof text === "string" && !!url("http", "https").parse(text) && !new URL(text).username && !new URL(text).password;
export const BASE_URL_FORM = "an http:// or https:// URL without a user or password";

const PROVIDER_FIELDS: Record<keyof DeclaredProvider, [fits: (value: unknown) => boolean, form: string]> = {
  protocol: [(value) => value === "openai" || value === "anthropic", '"openai" or "anthropic"'],
  baseUrl: [isBaseUrl, BASE_URL_FORM],
  keys: [
    (keys = []) => Array.isArray(keys) && keys.every(isKey),
    `a list in which each is { "env": "VARIABLE" } or ${apiKey.form}`,
  ],
  requestsPerMinute: [isRate, "a whole number from 1 up"],
  tokensPerMinute: [isRate, "a whole number from 1 up"],
};

export const providers = objectOf<DeclaredProvider>(
  '{ "openai": { "protocol": "openai", "baseUrl": "https://api.openai.com/v1", "keys": [{ "env": "MY_KEY" }] } }',
  (name, provider) => {
    if (!NAME.test(name)) return `a provider's name is ${NAME_RULE}`;
    if (!isObject(provider)) return "each provider must be an object";
    if (!Object.keys(provider).every((field) => Object.hasOwn(PROVIDER_FIELDS, field)))
      return `${name} may have only ${Object.keys(PROVIDER_FIELDS).join(", ")}`;
    const wrong = Object.entries(PROVIDER_FIELDS).find(([field, [fits]]) => !fits(provider[field]));
    return wrong && `${name}.${wrong[0]} must be ${wrong[1][1]}`;
  },
);

export const aliases = objectOf<string | string[]>(
  '{ "fast": ["groq/llama", "openai/gpt-4.1-mini"] }',
  (name, entry) => {
    const models = [entry].flat();
    const fits = models.length > 0 && models.every((model) => typeof model === "string" && /^[^/]+\/./.test(model));
    return fits ? undefined : `${JSON.stringify(name)} must be "provider/model" or a list of them`;
  },
);
