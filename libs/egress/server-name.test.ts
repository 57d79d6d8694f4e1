import { Duplex, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { connect } from "node:tls";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseEgress } from "./rules.ts";
import { serverNameChecks } from "./server-name.ts";

/** What Node's own TLS sends first. */
const helloFor = (servername) =>
  new Promise((resolve) => {
    const socket = new Duplex({ read() {}, write: (data) => resolve(Buffer.from(data)) });
    connect({ socket, servername });
  });

/** Gives what passes, or "refused". */
function through(authority, pieces, egress = []) {
  const refuse = () => Promise.reject(new Error("refused"));
  const [check] = serverNameChecks(parseEgress(egress), new URL(`http://${authority}`), refuse);
  const source = Readable.from(pieces);
  return buffer(check ? source.pipe(check) : source).catch(({ message }) => message);
}

test("TLS passes for the tunnel's own name only, however it is split", async () => {
  const hello = await helloFor("API.test");
  const bytes = [...hello].map((byte) => Buffer.of(byte));
  for (const pieces of [[hello], bytes]) {
    expect(await through("api.test:443", pieces)).toEqual(hello);
    expect(await through("pi.test:8443", pieces)).toBe("refused");
  }
  expect(await through("api.test:443", [await helloFor("")])).toBe("refused");
});

test("other protocols pass, but not on the web's ports", async () => {
  const plain = Buffer.from("GET / HTTP/1.1\r\n");
  expect(await through("api.test:22", [plain])).toEqual(plain);
  expect(await through("api.test:80", [plain])).toBe("refused");
  expect(await through("api.test:443", [plain])).toBe("refused");
});

test("a rule that allows the address itself leaves nothing to check", async () => {
  const hello = await helloFor("other.test");
  expect(await through("10.0.0.1:443", [hello])).toEqual(hello);
  expect(await through("api.test:443", [hello], ["public"])).toEqual(hello);
});

test("no damage to a hello for another name makes it pass or throw", async () => {
  const hello = await helloFor("other.test");
  const changes = fc.array(fc.tuple(fc.nat(hello.length - 1), fc.nat(255)));
  const property = fc.asyncProperty(changes, async (pairs) => {
    const damaged = Buffer.from(hello);
    for (const [at, byte] of pairs) damaged[at] = byte;
    expect(["refused", ""]).toContain(String(await through("api.test:443", [damaged])));
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
