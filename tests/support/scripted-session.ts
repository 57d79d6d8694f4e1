import { DEFAULT_LIMITS } from "../../libs/protocol/limits.ts";
import { Fold } from "../../libs/session/fold.ts";
import { Session } from "../../libs/session/session.ts";

const ADDRESS = "acme.support.czE";

export const bytes = (text) => Buffer.from(text);
export const keyOf = (name, stamp = 0) => name.padEnd(22, "_") + stamp.toString(36);
export const task = (name, { stamp = 0, ...fields } = {}) => ({
  key: keyOf(name, stamp),
  trace: `trace of ${name}`,
  inputHash: "hash",
  input: bytes(name),
  ...fields,
});

/** The session core driven by hand: nothing is durable until the test calls `commit`. */
export class ScriptedSession {
  /** The durable records. */
  readonly journal;
  readonly core: Session;
  #commands = [];
  #dispatches = 0;

  constructor({ journal = [], limits = {}, newestStamp = -1, nodeless = false } = {}) {
    this.journal = [...journal];
    const fold = Fold.empty(0);
    for (const record of journal) fold.apply(record);
    const node = nodeless ? undefined : "node";
    this.core = new Session({ address: ADDRESS, fold, newestStamp, limits: { ...DEFAULT_LIMITS, ...limits }, node });
  }

  handle(event) {
    this.#commands.push(...this.core.handle(event));
    for (const { caller, answer } of this.take("answer")) caller(answer);
    return this;
  }

  /** The commands of this type that have not been taken yet. */
  take(type) {
    const taken = this.#commands.filter((command) => command.type === type);
    this.#commands = this.#commands.filter((command) => command.type !== type);
    return taken;
  }

  /** Gives a list that the answer is added to. */
  dispatch(tasks, fields = {}) {
    const answers = [];
    const dispatch = { address: ADDRESS, lease: 1, id: ++this.#dispatches, tasks, ...fields };
    this.handle({ type: "dispatch", dispatch, caller: (answer) => answers.push(answer), now: 0 });
    return answers;
  }

  /** Makes up to `most` commits durable, and gives them. */
  commit(most = Number.POSITIVE_INFINITY) {
    const commits = [];
    while (commits.length < most) {
      const commit = this.core.takeCommit();
      if (!commit) break;
      commits.push(commit);
      this.journal.push(...commit.records);
      this.handle({ type: "committed" });
    }
    return commits;
  }

  sandboxReady(version = "v1") {
    const budgets = { taskTokens: Number.POSITIVE_INFINITY, sessionTokens: Number.POSITIVE_INFINITY };
    const rules = { isIdempotent: (_, url) => url.endsWith("/model"), calls: ["helper"], ...budgets };
    return this.handle({ type: "sandbox-ready", version, rules });
  }

  say(message) {
    return this.handle({ type: "guest", message });
  }

  recorded(type) {
    return this.journal.filter((record) => record.type === type);
  }
}

/** A session in the middle of its first turn. */
export function running(options) {
  const session = new ScriptedSession(options);
  session.dispatch([task("first", { waiter: { gateway: "gateway", ticket: 1 } })]);
  session.sandboxReady().commit();
  session.take("find-sandbox");
  session.take("run");
  return session;
}

/** The next node, with what the last one had made durable, and its sandbox ready. */
export function recovered({ journal }) {
  const session = new ScriptedSession({ journal });
  session.dispatch([]);
  return session.sandboxReady();
}
