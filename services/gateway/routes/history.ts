import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import pLimit from "p-limit";
import { z } from "zod";
import { type Point, pastAt } from "../../../libs/journal/history.ts";
import { loadFold, recordsOf } from "../../../libs/journal/load.ts";
import { type Address, addressOf, partsOf } from "../../../libs/protocol/address.ts";
import type { TaskBody } from "../../../libs/protocol/api.ts";
import { encode } from "../../../libs/protocol/codec.ts";
import { DormouseError, errorOf } from "../../../libs/protocol/errors.ts";
import { expiredBefore } from "../../../libs/protocol/expiry.ts";
import { parse } from "../../../libs/protocol/schema-issues.ts";
import { label } from "../../../libs/protocol/schemas.ts";
import type { SessionImage } from "../../../libs/protocol/store.ts";
import { freshTaskKey, taskKeyFor } from "../../../libs/protocol/task-key.ts";
import { type FileChange, type FileEntry, type FilePath, isArtifact } from "../../../libs/protocol/workspace.ts";
import { ALREADY_EXISTS } from "../../../libs/session/inbox.ts";
import { refusalOfUpload } from "../../../libs/transfer/upload.ts";
import { PackWriter } from "../../../libs/workspace/packs.ts";
import { wrapParcel } from "../../../libs/workspace/parcel.ts";
import { repack } from "../../../libs/workspace/repack.ts";
import { patientPacks } from "../files/packs.ts";
import type { Gateway } from "../gateway.ts";
import { addressIn, SESSION_PATH, waitIn, whileWanted } from "../requests.ts";
import { idempotencyKey, Tasks, type Wait } from "../tasks.ts";
import { orNotFound } from "./sessions.ts";

const WAIT_MS = 30_000;
/** Each holds a whole state. The others wait, as many as the gateway has requests open. */
const READS_AT_ONCE = 4;

const POINTS = { task_id: z.string().optional(), before_task_id: z.string().optional(), checkpoint: label.optional() };
const countOf = ({ task_id, before_task_id, checkpoint }: Named): number =>
  [task_id, before_task_id, checkpoint].filter((name) => name !== undefined).length;
const ONE_OF = "one of task_id, before_task_id and checkpoint";
const named = z.strictObject(POINTS);
const rewindBody = named.refine((body) => countOf(body) === 1, `expected ${ONE_OF}`);
const forkBody = named
  .extend({ session_id: z.string().optional() })
  .refine((body) => countOf(body) <= 1, `expected at most ${ONE_OF}`)
  .prefault({});

type Named = z.infer<typeof named>;

const isArtifactFile = (change: FileChange): change is [FilePath, Extract<FileEntry, { kind: "file" }>] =>
  isArtifact(change[0]) && change[1]?.kind === "file";

/** Forks and rewinds. Each is a task of the session that it changes, which puts state and files in place between turns. */
export function historyRoutes(app: FastifyInstance, gateway: Gateway): void {
  const { config, store } = gateway;
  const packs = patientPacks(gateway);
  const tasks = new Tasks(gateway);
  const inTurn = pLimit(READS_AT_ONCE);

  function pointOf(
    { tenant }: FastifyRequest,
    address: Address,
    { task_id, before_task_id, checkpoint }: Named,
  ): Point {
    if (checkpoint !== undefined) return { checkpoint };
    const id = task_id ?? before_task_id;
    if (id === undefined) return "latest";
    const task = tasks.locate(tenant, id);
    if (task.address !== address) throw new DormouseError("not_found", "the task is another session's");
    return task_id === undefined ? { before: task.key } : { after: task.key };
  }

  /** Resolves once the tasks that the session has accepted so far have ended. */
  async function afterItsTasks(address: Address, wait: Wait): Promise<void> {
    const { info, image } = await orNotFound(gateway, address, await store.open({ address }));
    const last = info.unfinished > 0 && [...(await loadFold(store, address, image)).inbox.keys()].at(-1);
    if (!last || (await tasks.get({ address, key: last }, wait)).ended) return;
    throw new DormouseError("session_busy", `the session's tasks have not ended yet: ask again, or name ${ONE_OF}`);
  }

  /** The artifacts made before this time have expired, and their bytes may be gone. */
  async function expiryHorizon(address: Address, { origin, head }: SessionImage): Promise<number> {
    let horizon = 0;
    for await (const page of recordsOf(store, address, origin, head))
      for (const [, record] of page) horizon = Math.max(horizon, expiredBefore(record));
    return horizon;
  }

  /** Puts the source's past among the target's packs. */
  async function wrap(source: Address, point: Point, target: Address) {
    const { image } = await orNotFound(gateway, source, await store.open({ address: source }));
    const { position, memento, tree } = await pastAt(store, source, image, point);
    const origin = target === source ? image.origin : await packs.originOf({ address: target });
    const writer = new PackWriter({ store: packs, address: target, origin });
    const all: FileChange[] = [...tree.walk()];
    // The present has no expired artifacts, so a fork of it need not read the journal.
    const horizon = point !== "latest" && all.some(isArtifactFile) ? await expiryHorizon(source, image) : 0;
    const changes = all.filter((change) => !isArtifactFile(change) || change[1].mtime >= horizon);
    if (target !== source) {
      // Each artifact gets packs of its own, so that its bytes can go when it expires.
      const artifacts = changes.filter(isArtifactFile).map((change) => [change]);
      for (const group of [changes.filter((change) => !isArtifactFile(change)), ...artifacts]) {
        await repack({ store: packs, address: source, origin: image.origin }, writer, group);
        await writer.finish();
      }
    }
    const pieces = await writer.addFile([encode(memento)]);
    const restore = { memento: pieces, position, from: target === source ? undefined : partsOf(source).sessionId };
    return { files: await wrapParcel(writer, origin, changes), restore };
  }

  async function restore(reply: FastifyReply, body: Named, targetFor: (key: string) => Address): Promise<TaskBody> {
    const { request } = reply;
    const source = addressIn(request, gateway);
    const point = pointOf(request, source, body);
    const key = parse(idempotencyKey.default(freshTaskKey), request.headers["idempotency-key"], "Idempotency-Key");
    const target = targetFor(key);
    const wait: Wait = { milliseconds: waitIn(request, WAIT_MS), signal: (left) => whileWanted(reply, gateway, left) };
    const [earlier] = await store.lookUp({ address: target, keys: [taskKeyFor(target, key)] });
    if (!earlier && target !== source && (await store.describe({ address: target }))) throw errorOf(ALREADY_EXISTS);
    if (!earlier && point === "latest") await afterItsTasks(source, wait);
    // A repeat is answered for the first, so it needs nothing made, and its source may be gone.
    const made = earlier ? { files: { origin: 0, list: [] } } : await inTurn(wrap, source, point, target);
    const { ended, render } = await tasks.send(
      {
        address: target,
        input: { [target === source ? "rewind" : "fork"]: partsOf(source).sessionId, point },
        purpose: { kind: "upload", ...made },
        idempotencyKey: key,
        traceparent: request.headers.traceparent as string | undefined,
      },
      wait,
    );
    const task: TaskBody = JSON.parse(await render());
    if (task.error) throw errorOf(refusalOfUpload(task.error));
    if (!ended) reply.code(202).header("location", `/v1/tasks/${task.task_id}`);
    return task;
  }

  app.post(`${SESSION_PATH}/rewind`, (request, reply) =>
    restore(reply, parse(rewindBody, request.body, "body"), () => addressIn(request, gateway)),
  );

  app.post(`${SESSION_PATH}/fork`, (request, reply) => {
    const body = parse(forkBody, request.body, "body");
    const source = addressIn(request, gateway);
    return restore(reply, body, (key) => {
      const sessionId = body.session_id ?? `fork-${taskKeyFor(source, key, 0)}`;
      const target = addressOf({ ...partsOf(source), sessionId }, config.limits);
      if (target === source) throw errorOf(ALREADY_EXISTS);
      return target;
    });
  });
}
