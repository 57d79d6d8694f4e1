import { once } from "node:events";
import { createServer } from "node:net";
import { onTestFinished, vi } from "vitest";
import { EgressProxy } from "../../libs/egress/proxy.ts";
import { notSet } from "../../libs/protocol/store.ts";

/** Listens on loopback until the test ends, and gives the port. */
export async function listen(server, address = "127.0.0.1") {
  const sockets = [];
  server.on("connection", (socket) => sockets.push(socket)).listen(0, address);
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server, "listening");
  return server.address().port;
}

/** A proxy on a loopback port, for which every name resolves to `address`. */
export async function startProxy({ address = "127.0.0.1", secrets = {}, ...options }) {
  const decisions = [];
  const lookup = vi.fn(async () => [{ address, family: 4 }]);
  const record = vi.fn(async (decision) => void decisions.push(decision));
  const secretOf = (name) => (name in secrets ? { name, value: secrets[name] } : notSet(name));
  const proxy = new EgressProxy({ egress: [], git: [], secretOf, record, lookup, ...options });
  onTestFinished(() => proxy.close());
  const port = await listen(createServer({ allowHalfOpen: true, noDelay: true }, (socket) => proxy.accept(socket)));
  return { proxy, port, decisions, lookup, record };
}
