import { isDeepStrictEqual } from "node:util";
import type { Secret } from "../protocol/store.ts";
import type { Bundle } from "./bundle.ts";
import { currentStrand } from "./current.ts";
import type { NodeLink } from "./node-link.ts";
import { Owner, warnOf } from "./owner.ts";
import { resourceScope } from "./resource-scope.ts";
import { secretsOf } from "./secrets.ts";

type Makers = Record<string, (tools: { secrets: unknown }) => unknown>;

interface Resource {
  name: string;
  owner: Owner;
  value: unknown;
  /** Those that it has read, as they were. */
  secrets: Map<string, Secret>;
  /** Steps that have taken it and are still running. */
  users: number;
}

export interface Loan {
  value: unknown;
  /** A step that was cut off may have left it in any state, such as inside a transaction. */
  giveBack(cutOff: boolean): void;
}

/** An agent's long-lived resources in this sandbox. One that is replaced is closed once its last step has ended. */
export class Resources {
  readonly #bundle: Bundle;
  readonly #link: NodeLink;
  readonly #current = new Map<string, Resource>();
  #watching = false;

  constructor(bundle: Bundle, link: NodeLink) {
    this.#bundle = bundle;
    this.#link = link;
  }

  borrow(name: string): Loan {
    const known = this.#current.get(name);
    if (known && this.#isStale(known)) this.#retire(known);
    const resource = this.#current.get(name) ?? this.#make(name);
    resource.users++;
    return {
      value: resource.value,
      giveBack: (cutOff) => {
        resource.users--;
        if (cutOff || this.#current.get(name) !== resource) this.#retire(resource);
      },
    };
  }

  #make(name: string): Resource {
    this.#watchForErrors();
    const owner = new Owner(this.#link);
    const resource: Resource = { name, owner, value: undefined, secrets: new Map(), users: 0 };
    const named = (secretName: string): Secret => {
      const secret = this.#link.secret(secretName);
      resource.secrets.set(secretName, secret);
      return secret;
    };
    try {
      resource.value = owner.enter(() => {
        const { globals, modules } = resourceScope(owner);
        const agent = this.#bundle.evaluateWith(globals, modules);
        return (agent.resources as Makers)[name]?.({ secrets: secretsOf(agent, named) });
      });
    } catch (error) {
      owner.close();
      throw error;
    }
    if (resource.value instanceof Promise) resource.value.catch(() => this.#retire(resource));
    this.#current.set(name, resource);
    return resource;
  }

  #isStale({ secrets }: Resource): boolean {
    return [...secrets].some(([name, secret]) => !isDeepStrictEqual(secret, this.#link.secret(name)));
  }

  #retire(resource: Resource): void {
    if (this.#current.get(resource.name) === resource) this.#current.delete(resource.name);
    if (resource.users === 0) resource.owner.close();
  }

  #watchForErrors(): void {
    if (this.#watching) return;
    this.#watching = true;
    const warn = (thrown: unknown): void => void (currentStrand() || warnOf(this.#link, thrown));
    process.on("uncaughtException", warn).on("unhandledRejection", warn);
  }
}
