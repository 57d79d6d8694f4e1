/** How long a commit that nobody is waiting for may linger. Most turns end sooner, and then need only one. */
const LINGER_MS = 10;

interface Committer {
  commit(): void;
}

/** Times the commits of all a process's sessions, so that they leave together. */
export class CommitClock {
  #urgent = new Set<Committer>();
  readonly #lingering = new Set<Committer>();
  /** Those that have lingered through one tick already. */
  #overdue = new Set<Committer>();
  #timer: NodeJS.Timeout | undefined;

  request(session: Committer, urgent: boolean): void {
    if (!urgent) {
      this.#lingering.add(session);
      this.#timer ??= setTimeout(() => this.#tick(), LINGER_MS);
      return;
    }
    this.#lingering.delete(session);
    this.#overdue.delete(session);
    if (this.#urgent.size === 0) setImmediate(() => this.#commitUrgent());
    this.#urgent.add(session);
  }

  #tick(): void {
    const due = this.#overdue;
    this.#overdue = new Set(this.#lingering);
    this.#lingering.clear();
    this.#timer = this.#overdue.size > 0 ? setTimeout(() => this.#tick(), LINGER_MS) : undefined;
    for (const session of due) session.commit();
  }

  #commitUrgent(): void {
    const due = this.#urgent;
    this.#urgent = new Set();
    for (const session of due) session.commit();
  }
}
