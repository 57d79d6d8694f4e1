import { once } from "node:events";
import { expect, onTestFinished, test, vi } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { Peer, PING_MS } from "./peer.ts";

async function connect(options) {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  await once(server, "listening");
  const client = new WebSocket(`ws://127.0.0.1:${server.address().port}`, options);
  const [[socket, request]] = await Promise.all([once(server, "connection"), once(client, "open")]);
  onTestFinished(() => {
    vi.useRealTimers();
    client.terminate();
    server.close();
  });
  return { client, socket, peer: new Peer(socket, request.socket, console) };
}

test("a peer that answers pings is kept", async () => {
  const { socket, peer } = await connect({});
  for (let round = 0; round < 3; round++) {
    vi.advanceTimersByTime(PING_MS);
    await once(socket, "pong");
  }
  expect(peer.closed.aborted).toBe(false);
});

test("a peer that does not is dropped", async () => {
  const { client, peer } = await connect({ autoPong: false });
  vi.advanceTimersByTime(PING_MS);
  await once(client, "ping");
  vi.advanceTimersByTime(PING_MS);
  await once(peer.closed, "abort");
  expect(vi.getTimerCount()).toBe(0);
});

test("frames are not even rendered for a peer that is not reading", async () => {
  const { client, socket, peer } = await connect({});
  client.pause();
  const render = vi.fn(() => "é".repeat(500_001));
  const sent = Promise.all(Array.from({ length: 40 }, () => peer.send(render)));
  await vi.waitUntil(() => socket.isPaused);
  expect(render.mock.calls.length).toBeLessThan(20);
  expect(socket.bufferedAmount).toBeLessThan(200_000);

  const lengths = [];
  client.on("message", (data) => lengths.push(String(data).length)).resume();
  await sent;
  await expect.poll(() => lengths, { timeout: 30_000 }).toEqual(Array(40).fill(500_001));
});
