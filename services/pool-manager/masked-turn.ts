import type { TaskError } from "../../libs/protocol/api.ts";
import type { FetchMessage, HttpRequest, TurnMessage } from "../../libs/protocol/guest.ts";
import type { ResponsePart } from "../../libs/protocol/records.ts";
import type { AgentSecrets } from "./agent-secrets.ts";

type OnPart = (part: ResponsePart) => void;

/** The sandbox keeps its own copy of the state, so a masked one would differ from it. */
const SECRET_IN_STATE = {
  type: "turn-failed",
  error: { code: "invalid_value", name: "ValueError", message: "the state holds a secret, which cannot be stored" },
} as const;

/** Takes an agent's secrets out of all that one of its turns would put in the journal. */
export class MaskedTurn {
  readonly #secrets: AgentSecrets;
  /** Requests that hold a secret, which the journal has only masked, until they are sent. */
  readonly #originals = new Map<number, HttpRequest>();

  constructor(secrets: AgentSecrets) {
    this.#secrets = secrets;
  }

  message(message: TurnMessage): TurnMessage | typeof SECRET_IN_STATE {
    const { mask } = this.#secrets;
    switch (message.type) {
      case "fetch":
        return this.#request(message);
      case "logged":
        return { ...message, text: mask.text(message.text) };
      case "resolved":
        return { ...message, route: message.route.replace(/(?<= ).*/s, (url) => this.#url(url)) };
      case "reply":
        return { ...message, data: message.data && mask.value(message.data), error: this.#error(message.error) };
      case "end":
        if (message.change && mask.bytes(message.change) !== message.change) return SECRET_IN_STATE;
        return { ...message, output: message.output && mask.value(message.output), error: this.#error(message.error) };
      default:
        return "data" in message && message.data ? { ...message, data: mask.value(message.data) } : message;
    }
  }

  takeOriginal(effect: number): HttpRequest | undefined {
    const request = this.#originals.get(effect);
    this.#originals.delete(effect);
    return request;
  }

  /** Parts are masked before the journal and the code get them, so a replay sees what the first run saw. */
  responseTo({ url }: HttpRequest, onPart: OnPart): OnPart {
    const stream = this.#secrets.maskFor(new URL(url)).stream();
    return (part) => {
      const { mask } = this.#secrets;
      const { head, error, done } = part;
      const data = mask.bytes(stream(part.data, done === true));
      if (!head && !done && data.length === 0) return;
      onPart({
        ...part,
        head: head && {
          status: head.status,
          statusText: mask.text(head.statusText),
          headers: head.headers.map(([name, value]) => [name, mask.text(value)]),
        },
        data: data.length > 0 ? data : undefined,
        error: error && { code: error.code, message: mask.text(error.message) },
      });
    };
  }

  /** The workspace masks its data itself, while that is still a stream. */
  jobResponse(onPart: OnPart): OnPart {
    return ({ error, ...part }) =>
      onPart({ ...part, error: error && { code: error.code, message: this.#secrets.mask.text(error.message) } });
  }

  #request(message: FetchMessage): FetchMessage {
    const { effect, request } = message;
    const url = this.#url(request.url);
    const body = request.body && this.#secrets.mask.bytes(request.body);
    if (url === request.url && body === request.body) return message;
    this.#originals.set(effect, request);
    return { ...message, request: { ...request, url, body } };
  }

  /** A secret may be a whole URL, as a webhook's is, and the journal still needs one. */
  #url(url: string): string {
    const masked = this.#secrets.mask.text(url);
    return masked === url || URL.canParse(masked) ? masked : "https://secret.invalid/";
  }

  #error(error: TaskError | undefined): TaskError | undefined {
    if (!error) return undefined;
    const { mask } = this.#secrets;
    const { code, name, message, stack } = error;
    return { code, name: mask.text(name), message: mask.text(message), stack: stack && mask.text(stack) };
  }
}
