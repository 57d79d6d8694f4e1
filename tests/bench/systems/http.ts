import { Pool } from "undici";

const TIMEOUT_MS = 60_000;

/** The one HTTP client that every system is measured through: HTTP/1.1, with a kept connection for each lane. */
export class JsonClient {
  readonly #pool: Pool;
  readonly #headers: Record<string, string>;

  constructor(origin: string, headers: Record<string, string> = {}) {
    this.#pool = new Pool(origin, { headersTimeout: TIMEOUT_MS, bodyTimeout: TIMEOUT_MS });
    this.#headers = { "content-type": "application/json", ...headers };
  }

  async post(path: string, value: unknown) {
    const request = { method: "POST", path, headers: this.#headers, body: JSON.stringify(value) } as const;
    const { statusCode, body } = await this.#pool.request(request);
    const text = await body.text();
    if (statusCode >= 300) throw new Error(`POST ${path} gave ${statusCode}: ${text}`);
    return JSON.parse(text);
  }

  close(): Promise<void> {
    return this.#pool.destroy();
  }
}
