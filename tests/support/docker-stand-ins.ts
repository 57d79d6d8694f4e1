/** Stand-ins around the private engine, for one test each. */

import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { connect } from "node:net";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { onTestFinished } from "vitest";

const socketOf = (url) => url.slice("unix://".length);
const digestOf = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;

/** A registry on the engine's own loopback, with one empty image. Gives its address. */
export async function startRegistry(engineUrl) {
  const layer = Buffer.alloc(1024);
  const zipped = gzipSync(layer);
  const rootfs = { type: "layers", diff_ids: [digestOf(layer)] };
  const config = Buffer.from(JSON.stringify({ os: "linux", created: new Date(), config: {}, rootfs }));
  const part = (type, bytes) => ({
    mediaType: `application/vnd.docker.${type}`,
    size: bytes.length,
    digest: digestOf(bytes),
  });
  const mediaType = "application/vnd.docker.distribution.manifest.v2+json";
  const layers = [part("image.rootfs.diff.tar.gzip", zipped)];
  const manifest = JSON.stringify({
    schemaVersion: 2,
    mediaType,
    config: part("container.image.v1+json", config),
    layers,
  });
  const files = {
    "/v2/": "{}",
    "/v2/tools/manifests/latest": manifest,
    [`/v2/tools/manifests/${digestOf(manifest)}`]: manifest,
    [`/v2/tools/blobs/${digestOf(config)}`]: config,
    [`/v2/tools/blobs/${digestOf(zipped)}`]: zipped,
  };
  const server = createServer(({ url }, response) =>
    response.writeHead(files[url] ? 200 : 404, { "content-type": mediaType }).end(files[url]),
  );

  // A socket stays in the network namespace where it was made, whoever holds it.
  const pid = readFileSync(join(dirname(socketOf(engineUrl)), "pid"), "utf8").trim();
  const handOver = `const server = net.createServer().listen(0, "127.0.0.1", () => process.send("", server, () => server.close()))`;
  const maker = spawn("nsenter", [`--net=/proc/${pid}/ns/net`, process.execPath, "-e", handOver], {
    stdio: ["ignore", "inherit", "inherit", "ipc"],
  });
  const [[, listener]] = await Promise.all([once(maker, "message"), once(maker, "exit")]);
  await once(server.listen(listener), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `127.0.0.1:${server.address().port}`;
}

/**
 * The engine as if it were remote: on a TCP port. `intercept` sees each request first, and may hold it back or answer
 * it. `cut` breaks every connection.
 */
export async function startEngineProxy(engineUrl, intercept = async (_request, _response) => {}) {
  const socketPath = socketOf(engineUrl);
  const sockets = new Set();
  const server = createServer(async (incoming, response) => {
    await intercept(incoming, response);
    if (response.headersSent) return;
    const { method, url: path, headers } = incoming;
    const outgoing = request({ socketPath, method, path, headers, agent: false }, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      answer.on("error", () => response.destroy()).pipe(response);
    });
    response.on("close", () => outgoing.destroy());
    incoming.pipe(outgoing.on("error", () => response.destroy()));
  });
  server.on("connection", (socket) => sockets.add(socket));
  server.on("upgrade", async (incoming, socket) => {
    await intercept(incoming);
    const engine = connect({ path: socketPath, allowHalfOpen: true }).on("error", () => socket.destroy());
    engine.write(`POST ${incoming.url} HTTP/1.1\r\nHost: docker\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n`);
    socket.on("error", () => {}).on("close", () => engine.destroy());
    socket.pipe(engine).pipe(socket);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const cut = () => {
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(() => server.close() && cut());
  return { url: `http://127.0.0.1:${server.address().port}`, cut };
}
