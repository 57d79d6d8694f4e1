import { retry } from "../../libs/bus/retry.ts";
import type { HeldSession } from "../../libs/journal/held-session.ts";
import { ModelGateway } from "../../libs/models/gateway.ts";
import type { ServiceContext } from "../../libs/platform/service.ts";
import { tenantOf } from "../../libs/protocol/address.ts";
import type { HttpRequest } from "../../libs/protocol/guest.ts";
import type { Usage } from "../../libs/protocol/models.ts";
import type { ResponsePart } from "../../libs/protocol/records.ts";
import type { StoreApi } from "../../libs/protocol/store.ts";
import { budgetError } from "../../libs/session/turn-limits.ts";

/** Sessions' calls to the model gateway: holds them to their tenant's budget, and reports what each has used. */
export class ModelCalls {
  readonly #gateway: ModelGateway;
  readonly #store: StoreApi;
  readonly #tenantBudget: number;

  constructor({ config, store, log }: ServiceContext) {
    this.#gateway = new ModelGateway({
      settings: config.models,
      limits: config.limits,
      admit: (request) => store.admit(request),
      log,
    });
    this.#store = store;
    this.#tenantBudget = config.budgets.tenantTokensPerDay;
  }

  /** Gives a function that aborts the call. */
  send(session: HeldSession, request: HttpRequest, onPart: (part: ResponsePart) => void): () => void {
    let aborted = false;
    let abort: (() => Usage | undefined) | undefined;
    const report = (usage: Usage | undefined): void => {
      if (usage && usage.input + usage.output > 0) session.handle({ type: "spent", usage });
    };
    const start = (): void => {
      abort = this.#gateway.send(request, ({ usage, ...part }) => {
        report(usage);
        onPart(part);
      });
    };
    const startWithin = (used: number): void => {
      if (aborted) return;
      if (used < this.#tenantBudget) start();
      else session.handle({ type: "interrupt", error: budgetError("tenantTokensPerDay", this.#tenantBudget) });
    };

    if (this.#tenantBudget === 0) start();
    else {
      const ask = (): Promise<number> => this.#store.tenantTokens({ tenant: tenantOf(session.address) });
      retry(ask, () => !aborted).then(startWithin, (error) => aborted || session.fail(error));
    }
    return () => {
      aborted = true;
      report(abort?.());
    };
  }
}
