import { createServer } from "node:http";
import { expect, test } from "vitest";
import { MAX_CONNECTIONS } from "../../libs/protocol/code-guest.ts";
import { onEachDriver } from "../support/code-sandboxes.ts";
import { until } from "../support/fleet.ts";

const python = (code) => `python3 - <<'END'
import os, socket
def connect(): return socket.create_connection(("127.0.0.1", int(os.environ["HTTPS_PROXY"].split(":")[2])))
${code}
END`;

onEachDriver(({ shared }) => {
  test("curl reaches the proxy, but goes straight to the sandbox's own loopback", async () => {
    const bench = await shared();
    const server = createServer((request, response) => response.end(request.url));
    bench.box.onConnection = (socket) => server.emit("connection", socket);
    expect(await bench.sh("curl -sS http://127.0.0.2:9/path")).toBe("http://127.0.0.2:9/path");
    expect(await bench.run("curl -sS http://localhost:9/")).toMatchObject({ exitCode: 7 });
  });

  test("a connection may be half closed, and its last bytes outlive a destroy", async () => {
    const bench = await shared();
    bench.box.onConnection = async (socket) => {
      let bytes = 0;
      socket.on("data", (data) => (bytes += data.length));
      socket.on("end", () => socket.write(Buffer.alloc(bytes), () => socket.destroy()));
    };
    const code = `s = connect(); s.sendall(b"x" * 3000000); s.shutdown(socket.SHUT_WR); print(len(s.makefile("rb").read()))`;
    expect(await bench.sh(python(code))).toBe("3000000\n");
  });

  test("a connection that nobody reads holds its sender back, and closes when its program dies", async () => {
    const bench = await shared();
    let socket;
    bench.box.onConnection = (opened) => (socket = opened);
    const code = `
s = connect(); s.settimeout(0.5)
try: s.sendall(b"x" * 100000000)
except TimeoutError: print("held")`;
    expect(await bench.sh(python(code))).toBe("held\n");
    expect(socket.readableLength).toBeLessThan(512 * 1024);
    socket.resume().on("end", () => socket.end());
    await until(() => socket.destroyed);
  });

  test("connections past the bound are refused, until some close", async () => {
    const bench = await shared();
    let open = 0;
    bench.box.onConnection = (socket) => {
      open++;
      socket.on("close", () => open--).pipe(socket);
    };
    const code = `
def echoed():
  s = connect(); s.sendall(b"x"); s.recv(1); return s
held = [echoed() for _ in range(${MAX_CONNECTIONS})]
print(connect().recv(1000).decode())`;
    for (const _ of [1, 2]) {
      expect(await bench.sh(python(code))).toMatch(/^HTTP\/1.1 503 .*at most 128 connections/s);
      await until(() => open === 0);
    }
  });
});
