import { currentStrand, outside, within } from "./current.ts";
import { clip, taskErrorOf } from "./errors.ts";
import type { NodeLink } from "./node-link.ts";
import type { Strand } from "./strand.ts";

const steps = new WeakMap<Strand, Owner>();

/** The step whose body is running, or once was. */
export function currentStep(): Owner | undefined {
  const strand = currentStrand();
  return strand && steps.get(strand);
}

/** A step or a resource, as that which sockets belong to and end with. */
export class Owner {
  readonly link: NodeLink;
  /** 0 for a resource. */
  readonly turn: number;
  closed = false;
  /** A step whose turn ended while its body ran. The body may be running still. */
  cutOff = false;
  readonly #strand: Strand | undefined;
  readonly #closers = new Set<() => void>();

  constructor(link: NodeLink, step?: { strand: Strand; turn: number }) {
    this.link = link;
    this.turn = step?.turn ?? 0;
    this.#strand = step?.strand;
    if (step) steps.set(step.strand, this);
  }

  /** Runs `body` in the step, or for a resource in no turn. */
  enter<Result>(body: () => Result): Result {
    return this.#strand ? within(this.#strand, body) : outside(body);
  }

  /** Calls the owner's code from outside. What that throws is the owner's trouble alone. */
  notify(call: () => void): void {
    if (this.closed) return;
    try {
      this.enter(call);
    } catch (thrown) {
      if (this.#strand) this.#strand.timeline.fail(taskErrorOf(thrown));
      else warnOf(this.link, thrown);
    }
  }

  /** Gives a function that takes `closer` back. */
  onClose(closer: () => void): () => void {
    this.#closers.add(closer);
    return () => this.#closers.delete(closer);
  }

  close(): void {
    this.closed = true;
    for (const closer of this.#closers) closer();
    this.#closers.clear();
  }
}

export function warnOf(link: NodeLink, thrown: unknown): void {
  const { name, message } = taskErrorOf(thrown);
  link.send({ type: "warning", text: clip(`a resource had an error that nothing caught: ${name}: ${message}`) });
}
