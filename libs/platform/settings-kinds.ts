import { NAME, NAME_RULE } from "../protocol/address.ts";
import { toMilliseconds } from "../protocol/duration.ts";

/** How a setting's text becomes its value. */
export interface Kind<Value> {
  /** One word for `--help`. */
  placeholder: string;
  /** Completes "write …". */
  form: string;
  /** Gives `undefined` for text that does not have the form. */
  parse(text: string): Value | undefined;
  /** Which part of such text is at fault, where the form does not make that plain. */
  explain?(text: string): string | undefined;
  /** Its text is a JSON object, which the file holds as one. */
  structured?: true;
  /** Its text is items separated by commas, which the file may hold as a list. */
  listed?: true;
}

const UNIT_BYTES: Record<string, number> = {
  "": 1,
  b: 1,
  kb: 1e3,
  mb: 1e6,
  gb: 1e9,
  tb: 1e12,
  kib: 2 ** 10,
  mib: 2 ** 20,
  gib: 2 ** 30,
  tib: 2 ** 40,
};

/** Printable ASCII, so that it fits in a header, less the comma that separates keys. */
const API_KEY = /^[!-+\--~]+$/;

const within = (value: number, min: number, max: number): number | undefined =>
  value >= min && value <= max ? value : undefined;

export const text: Kind<string> = { placeholder: "text", form: "some text", parse: (value) => value || undefined };

export const integer = (min: number, max?: number): Kind<number> => ({
  placeholder: "number",
  form: `a whole number from ${min} ${max === undefined ? "up" : `to ${max}`}`,
  parse: (value) => (/^\d{1,15}$/.test(value) ? within(Number(value), min, max ?? Infinity) : undefined),
});

export const decimal = (min: number, max: number): Kind<number> => ({
  placeholder: "number",
  form: `a number from ${min} to ${max}, as in 0.5`,
  parse: (value) => (/^\d*\.?\d+$/.test(value) ? within(Number(value), min, max) : undefined),
});

export const size: Kind<number> = {
  placeholder: "size",
  form: 'a number of bytes above 0, or a number and one of kB, MB, GB, TB, KiB, MiB, GiB, TiB, as in "16MiB"',
  parse(value) {
    const [, amount, unit = ""] = /^(\d+|\d+\.\d+(?= ?[kmgt])) ?([kmgt]i?b|b)?$/.exec(value.toLowerCase()) ?? [];
    return within(Math.round(Number(amount) * Number(UNIT_BYTES[unit])), 1, Number.MAX_SAFE_INTEGER);
  },
};

export const duration = (min: string, max: string): Kind<number> => ({
  placeholder: "duration",
  form: `a duration from ${min} to ${max}: a number and one of ms, s, m, h, d, as in "30s"`,
  parse(value) {
    try {
      return within(toMilliseconds(value), toMilliseconds(min), toMilliseconds(max));
    } catch {
      return undefined;
    }
  },
});

export const oneOf = <const Choice extends string>(...choices: Choice[]): Kind<Choice> => ({
  placeholder: choices.join("|"),
  form: `one of ${choices.join(", ")}`,
  parse: (value) => choices.find((choice) => choice === value.toLowerCase()),
});

export const flag: Kind<boolean> = {
  placeholder: "true|false",
  form: "true or false",
  parse: (value) => (/^(?:true|false)$/i.test(value) ? value.toLowerCase() === "true" : undefined),
};

export const url = (...schemes: string[]): Kind<string> => ({
  placeholder: "url",
  form: `a URL that starts with ${schemes.map((scheme) => `${scheme}://`).join(" or ")}, with any password percent-encoded`,
  parse(value) {
    const parsed = URL.canParse(value) ? new URL(value) : undefined;
    return parsed?.hostname && schemes.includes(parsed.protocol.slice(0, -1)) ? value : undefined;
  },
});

export const apiKey: Kind<string> = {
  placeholder: "key",
  form: "printable ASCII without spaces or commas",
  parse: (value) => (API_KEY.test(value) ? value : undefined),
};

export const longKey: Kind<string> = {
  placeholder: "key",
  form: "at least 32 characters, as from `openssl rand -base64 32`",
  parse: (value) => (value.length >= 32 ? value : undefined),
};

export const tenantKeys: Kind<{ tenant: string; key: string }[]> = {
  placeholder: "tenant:key,…",
  listed: true,
  form: `tenant:key pairs separated by commas, where a tenant is ${NAME_RULE}, and a key is ${apiKey.form}`,
  parse(value) {
    const pairs = value.split(",").map((pair) => {
      const [tenant = "", ...key] = pair.trim().split(":");
      return { tenant, key: key.join(":") };
    });
    return pairs.every(({ tenant, key }) => NAME.test(tenant) && API_KEY.test(key)) ? pairs : undefined;
  },
};
