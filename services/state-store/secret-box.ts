import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from "node:crypto";
import type { Secret } from "../../libs/protocol/store.ts";

const CIPHER = "aes-256-gcm";
const KEY_ID_BYTES = 8;
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

const derive = (master: string, purpose: string, bytes: number): Buffer =>
  Buffer.from(hkdfSync("sha256", master, "", `dormouse secrets ${purpose}`, bytes));

/** Authenticated with the value, so that one secret's stored form cannot pass for another's. */
const placeOf = (tenant: string, name: string): Buffer => Buffer.from(JSON.stringify([tenant, name]));

/** A secret's stored form: the key's id, a nonce, the tag and the encrypted value. */
export class SecretBox {
  readonly #key: Buffer;
  readonly #keyId: Buffer;

  constructor(master: string) {
    this.#key = derive(master, "key", 32);
    this.#keyId = derive(master, "key id", KEY_ID_BYTES);
  }

  seal(tenant: string, name: string, value: string): Buffer {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#key, nonce).setAAD(placeOf(tenant, name));
    const encrypted = Buffer.concat([cipher.update(value), cipher.final()]);
    return Buffer.concat([this.#keyId, nonce, cipher.getAuthTag(), encrypted]);
  }

  open(tenant: string, name: string, sealed: Buffer): Secret {
    if (!sealed.subarray(0, KEY_ID_BYTES).equals(this.#keyId)) {
      const fix = "give the state-store that key, or set the secret again";
      return { name, problem: `the secret ${name} was stored under another secretsKey: ${fix}` };
    }
    const tagAt = KEY_ID_BYTES + NONCE_BYTES;
    try {
      const nonce = sealed.subarray(KEY_ID_BYTES, tagAt);
      const decipher = createDecipheriv(CIPHER, this.#key, nonce, { authTagLength: TAG_BYTES });
      decipher.setAAD(placeOf(tenant, name)).setAuthTag(sealed.subarray(tagAt, tagAt + TAG_BYTES));
      const value = Buffer.concat([decipher.update(sealed.subarray(tagAt + TAG_BYTES)), decipher.final()]);
      return { name, value: value.toString() };
    } catch {
      return { name, problem: `the stored secret ${name} is damaged: set it again` };
    }
  }
}
