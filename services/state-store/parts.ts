import type { Submissions } from "../../libs/journal/submissions.ts";
import type { ServiceContext } from "../../libs/platform/service.ts";
import type { StoreApi } from "../../libs/protocol/store.ts";
import type { ObjectStorage } from "./object-storage.ts";
import type { Scripts } from "./scripts.ts";

/** What the state-store's features are built on. `store` is its own calls, made without the bus. */
export interface Parts extends Omit<ServiceContext, "store"> {
  store: StoreApi;
  scripts: Scripts;
  storage: ObjectStorage;
  submissions: Submissions;
  isFull(): boolean;
}

export interface Feature {
  stop(): void | Promise<void>;
}
