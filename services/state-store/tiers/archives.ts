import { isUnavailable } from "../../../libs/bus/retry.ts";
import type { Address } from "../../../libs/protocol/address.ts";
import { DormouseError } from "../../../libs/protocol/errors.ts";
import type { CommitRequest } from "../../../libs/protocol/store.ts";
import type { Field } from "../replies.ts";
import type { Scripts } from "../scripts.ts";
import { ArchiveReader } from "./archive-reader.ts";
import { type Place, type PlaceReply, placeOf } from "./format.ts";
import { type Objects, StorageAway } from "./objects.ts";
import { restoreKeys, restoreNothing, restoreSession } from "./restore.ts";

const MAX_RESTORES = 32;
/** Shorter than a call's time-out, so that no lock is taken for a caller that has given up. */
const WAIT_MS = 1000;
/** A restore that fails between two calls is still reported to the second. */
const FAILURE_KEPT_MS = 200;

export type OnMoved = (type: "session.archived" | "session.unarchived", address: Address, reason: string) => void;

const again = (what: string): DormouseError => new DormouseError("unavailable", `${what}: try again`);

export async function currentPlace(scripts: Scripts, address: Address) {
  const [place, archived, mover] = await scripts.onOwner<[PlaceReply, Field, Field]>("place", address);
  return { place: placeOf(address, place), archived: Boolean(archived), mover: mover?.toString() };
}

/** Where the store's calls turn when Redis says that what they want is in object storage. */
export class Archives {
  readonly #scripts: Scripts;
  readonly #objects: Objects;
  readonly #onMoved: OnMoved;
  /** By address and root. Every call for a session waits for the same one. */
  readonly #restores = new Map<string, Promise<void>>();
  #restoring = 0;

  constructor(scripts: Scripts, objects: Objects, onMoved: OnMoved) {
    this.#scripts = scripts;
    this.#objects = objects;
    this.#onMoved = onMoved;
  }

  read<Result>(address: Address, reply: PlaceReply, read: (reader: ArchiveReader) => Promise<Result>): Promise<Result> {
    const place = placeOf(address, reply);
    return this.#at(place, () => read(new ArchiveReader(this.#objects, place)));
  }

  /** Gives false if object storage is away. Fails as `unavailable` while the restore goes on: the caller asks again. */
  async restore(address: Address, reply: PlaceReply, reason: string): Promise<boolean> {
    if (this.#objects.isSilent) return false;
    const place = placeOf(address, reply);
    const name = `${address} ${place.root?.name}`;
    const restore = this.#restores.get(name) ?? this.#start(name, place, reason);
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<never>((_, reject) => {
      timer = setTimeout(() => reject(again("the session is on its way back from the archive")), WAIT_MS);
    });
    try {
      await Promise.race([restore, late]);
      return true;
    } catch (error) {
      if (error instanceof StorageAway) return false;
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  /** Before an erase, so that the session's recent task keys outlast its objects. Gives the restorer, or nothing. */
  async rescueKeys(address: Address): Promise<string> {
    const { place, archived } = await currentPlace(this.#scripts, address);
    if (!archived) return "";
    const restorer = await restoreKeys(this.#scripts, this.#objects, place).catch((error) =>
      isUnavailable(error) ? Promise.reject(error) : restoreNothing(this.#scripts, place),
    );
    return restorer ?? "";
  }

  /** Whether a release that Redis has fenced is a repeat of the one after which the session was archived. */
  async endsWith({ address, epoch, node, attempt }: CommitRequest, end: number): Promise<boolean> {
    const { place, archived } = await currentPlace(this.#scripts, address);
    const root = archived && (await this.#objects.root(place).catch(() => undefined));
    return Boolean(root && root.epoch === epoch && root.node === node && root.attempt === attempt && root.head === end);
  }

  #start(name: string, place: Place, reason: string): Promise<void> {
    if (this.#restoring >= MAX_RESTORES) throw again("many sessions are on their way back from the archive");
    this.#restoring++;
    const restore = this.#at(place, async () => {
      if (await restoreSession(this.#scripts, this.#objects, place))
        this.#onMoved("session.unarchived", place.address, reason);
    }).finally(() => this.#restoring--);
    const forget = (): boolean => this.#restores.delete(name);
    restore.then(forget, (error) => (error instanceof StorageAway ? setTimeout(forget, FAILURE_KEPT_MS) : forget()));
    this.#restores.set(name, restore);
    return restore;
  }

  /** An object that has gone since Redis named it is no damage if the session was erased or moved meanwhile. */
  async #at<Result>(place: Place, read: () => Promise<Result>): Promise<Result> {
    try {
      return await read();
    } catch (error) {
      if (isUnavailable(error)) throw error;
      const { place: current } = await currentPlace(this.#scripts, place.address);
      const isSame = current.origin === place.origin && current.root?.name === place.root?.name;
      throw isSame ? error : again("the session has changed while it was read");
    }
  }
}
