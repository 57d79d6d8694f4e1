/** How a sandbox reaches the model gateway. The name resolves nowhere: the node answers for it. */

const HOST = "models.dormouse.internal";
/** SDKs refuse to start without a key. The model gateway ignores it. */
const PLACEHOLDER_KEY = "dormouse-placeholder";

/** What a sandbox's environment holds, so that model libraries need no settings. */
export const MODEL_VARIABLES = {
  OPENAI_BASE_URL: `http://${HOST}/v1`,
  OPENAI_API_KEY: PLACEHOLDER_KEY,
  ANTHROPIC_BASE_URL: `http://${HOST}`,
  ANTHROPIC_API_KEY: PLACEHOLDER_KEY,
};

/** The tokens of one model call. `input` includes those read from and written to a prompt cache. */
export interface Usage {
  /** As `provider/model`; empty if the call was refused before one was chosen. */
  model: string;
  input: number;
  output: number;
  /** The provider did not count all of them. */
  estimated?: true;
}

export const isModelCall = (url: string): boolean => URL.canParse(url) && new URL(url).hostname === HOST;
