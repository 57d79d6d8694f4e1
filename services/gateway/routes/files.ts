import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { z } from "zod";
import { type Address, agentPathOf } from "../../../libs/protocol/address.ts";
import type { TaskBody } from "../../../libs/protocol/api.ts";
import { DormouseError, errorOf } from "../../../libs/protocol/errors.ts";
import { isFilePath, namesIn, pathError, textOfPath } from "../../../libs/protocol/file-path.ts";
import { parse } from "../../../libs/protocol/schema-issues.ts";
import { duration } from "../../../libs/protocol/schemas.ts";
import {
  type FileChange,
  type FilePath,
  MAX_FILE_NAME_BYTES,
  MAX_PATH_BYTES,
} from "../../../libs/protocol/workspace.ts";
import { ParcelLimits } from "../../../libs/transfer/parcel-limits.ts";
import { refusalOfUpload } from "../../../libs/transfer/upload.ts";
import { PackWriter } from "../../../libs/workspace/packs.ts";
import { wrapParcel } from "../../../libs/workspace/parcel.ts";
import { sendFile, sendTar } from "../files/download.ts";
import { bodyOf, pageOf } from "../files/listing.ts";
import { manifests } from "../files/manifests.ts";
import { patientPacks } from "../files/packs.ts";
import { Transfers } from "../files/transfers.ts";
import { fingerprintOf, type Intake, takeFile, takeTar } from "../files/upload.ts";
import { decodePath } from "../files/url-path.ts";
import type { Gateway } from "../gateway.ts";
import { addressIn, checkWait, pageQuery, SESSION_PATH, whileWanted } from "../requests.ts";
import { idempotencyKey, Tasks } from "../tasks.ts";
import { orNotFound } from "./sessions.ts";

const UPLOAD_WAIT_MS = 30_000;

const readQuery = z.strictObject({
  as: z.enum(["file", "list", "entry", "tar"]).optional(),
  recursive: z.stringbool().default(false),
  limit: pageQuery.shape.limit,
  cursor: z.base64url().optional(),
});
const removeQuery = z.strictObject({ wait: duration.default(UPLOAD_WAIT_MS) });
const writeQuery = removeQuery.extend({
  as: z.enum(["file", "tar"]).default("file"),
  mode: z
    .string()
    .regex(/^0?[0-7]{3}$/, "expected permissions in octal, such as 644")
    .default("644"),
  modified_at: z.iso.datetime({ offset: true }).optional(),
});

const writtenPath = ({ params }: FastifyRequest): string => decodePath((params as { "*"?: string })["*"] ?? "");

/** The session follows the links in it, once its turn has come. */
function pathToChange(request: FastifyRequest, mayBeTop: boolean): FilePath {
  const written = writtenPath(request);
  const path = namesIn(written)?.join("/");
  if (path === undefined) throw pathError(written, "leads outside the workspace");
  if (path === "" ? mayBeTop : isFilePath(path)) return path;
  const rule = `has .. or a NUL in it, over ${MAX_PATH_BYTES} bytes, or a name over ${MAX_FILE_NAME_BYTES}`;
  throw pathError(written, path === "" ? "is the workspace itself: name something in it" : rule);
}

export function fileRoutes(app: FastifyInstance, gateway: Gateway): void {
  const { config, agents } = gateway;
  const store = patientPacks(gateway);
  const manifestOf = manifests(gateway.store);
  const transfers = new Transfers(gateway);
  const tasks = new Tasks(gateway);

  async function read(request: FastifyRequest, reply: FastifyReply): Promise<unknown> {
    const address = addressIn(request, gateway);
    const query = parse(readQuery, request.query, "query");
    const written = writtenPath(request);
    const { tree, origin } = await orNotFound(gateway, address, await manifestOf(address));
    const path = tree.resolve(written, true);
    const entry = tree.get(path);
    if (!entry) throw new DormouseError("not_found", pathError(written, "is not in the workspace").message);
    if (query.as === "entry") return bodyOf(path, entry);
    const packs = { store, address, origin };
    if (entry.kind === "file") {
      if ((query.as ?? "file") !== "file") throw pathError(written, "is a file, not a folder");
      return sendFile(reply, transfers, packs, entry);
    }
    if (query.as === "file") throw pathError(written, "is a folder, not a file");
    return query.as === "tar" ? sendTar(reply, transfers, packs, tree, path) : pageOf(tree, path, query);
  }

  /** Stores the changes that `gather` gives, and has the session make them between two turns. */
  async function upload(
    reply: FastifyReply,
    { address, path, wait, size }: { address: Address; path: FilePath; wait: number; size: number },
    gather: (intake: Intake, body: AsyncIterable<Uint8Array>) => Promise<FileChange[]>,
  ): Promise<TaskBody> {
    const { headers } = reply.request;
    const key = parse(idempotencyKey.optional(), headers["idempotency-key"], "Idempotency-Key");
    const milliseconds = checkWait(wait);
    await agents.get(agentPathOf(address));
    const { files, input } = await transfers.receive(reply, size, async (body) => {
      const origin = await store.originOf({ address });
      const writer = new PackWriter({ store, address, origin });
      const changes = await gather({ writer, limits: new ParcelLimits(config) }, body);
      const files = await wrapParcel(writer, origin, changes);
      return { files, input: { path: textOfPath(path), changes: fingerprintOf(changes) } };
    });
    const traceparent = headers.traceparent as string | undefined;
    const { ended, render } = await tasks.send(
      { address, input, purpose: { kind: "upload", files }, idempotencyKey: key, traceparent },
      { milliseconds, signal: (left) => whileWanted(reply, gateway, left) },
    );
    const task: TaskBody = JSON.parse(await render());
    if (task.error) throw errorOf(refusalOfUpload(task.error));
    if (!ended) reply.code(202).header("location", `/v1/tasks/${task.task_id}`);
    return task;
  }

  function write(request: FastifyRequest, reply: FastifyReply): Promise<TaskBody> {
    const { as, wait, mode, modified_at } = parse(writeQuery, request.query, "query");
    const path = pathToChange(request, as === "tar");
    const size = Number(request.headers["content-length"] ?? Infinity);
    const target = { address: addressIn(request, gateway), path, wait, size };
    if (as === "tar") return upload(reply, target, (intake, body) => takeTar(intake, path, body));
    if (writtenPath(request).endsWith("/")) throw pathError(`${path}/`, "ends in a slash: add the file's name");
    if (size < Infinity) new ParcelLimits(config).addBytes(size);
    return upload(reply, target, async (intake, body) => {
      intake.limits.addEntry(path);
      const pieces = await takeFile(intake, body);
      const mtime = modified_at ? Date.parse(modified_at) : Date.now();
      return [[path, { kind: "file", mode: Number.parseInt(mode, 8), mtime, pieces }]];
    });
  }

  async function remove(request: FastifyRequest, reply: FastifyReply): Promise<TaskBody> {
    const { wait } = parse(removeQuery, request.query, "query");
    const address = addressIn(request, gateway);
    const path = pathToChange(request, false);
    await orNotFound(gateway, address, await gateway.store.describe({ address }));
    return upload(reply, { address, path, wait, size: 0 }, async () => [[path, null]]);
  }

  void app.register(async (scope) => {
    // These bodies are bytes, whatever they are labelled, and are read as they come.
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser("*", (_request, _body, done) => done(null));
    for (const url of [`${SESSION_PATH}/files`, `${SESSION_PATH}/files/*`]) {
      scope.route({ url, method: ["GET", "HEAD"], handler: read });
      scope.put(url, write);
      scope.delete(url, remove);
    }
  });
}
