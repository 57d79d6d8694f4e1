import { expect, test } from "vitest";
import { parseEgress, refuseAddress, refuseUrl } from "./rules.ts";

const refusal = (entries, url) => refuseUrl(parseEgress(entries), new URL(url));

test.each([
  ["api.example.com", "https://api.example.com/v1", "https://example.com"],
  ["API.Example.com", "http://api.example.com.", "https://api.example.com:8443"],
  ["api.example.com:8443", "https://api.example.com:8443", "https://api.example.com"],
  ["api.example.com:80", "http://api.example.com", "https://api.example.com"],
  ["bücher.example", "https://xn--bcher-kva.example", "https://bucher.example"],
  ["*.example.com", "https://a.b.example.com", "https://example.com"],
  ["*.example.com", "https://a.example.com", "https://badexample.com"],
  ["127.0.0.1:9099", "http://127.0.0.1:9099", "http://127.0.0.1:9098"],
  ["127.0.0.1:9099", "http://localhost:9099", "http://name.example:9099"],
  ["localhost:9099", "http://127.0.0.1:9099", "http://0.0.0.0:9099"],
  ["localhost:9099", "http://[::1]:9099", "http://localhost"],
  ["[fd00::5]:81", "http://[fd00:0::5]:81", "http://[fd00::6]:81"],
  ["10.0.0.0/8", "http://10.1.2.3", "http://11.0.0.1"],
  ["10.0.0.0/8:81", "http://[::ffff:10.1.2.3]:81", "http://10.1.2.3"],
  ["[fd00::]/8:81", "http://[fd12::1]:81", "http://[fe80::1]:81"],
  ["::/0", "http://[fd12::1]", "http://[::ffff:127.0.0.1]"],
  ["public", "https://any.example", "https://any.example:8443"],
  ["public", "http://[64:ff9b::8.8.8.8]", "http://localhost"],
  ["public:8443", "https://[2606:4700::1]:8443", "https://8.8.8.8"],
])("%s allows %s but not %s", (entry, allowed, refused) => {
  expect(refusal([entry], allowed)).toBeUndefined();
  const suggested = /add "(.+)" to its egress list/.exec(refusal([entry], refused))[1];
  expect(refusal([suggested], refused)).toBeUndefined();
});

test.each([
  ...["0.0.0.0", "10.0.0.1", "100.64.0.1", "127.0.0.2", "169.254.0.1", "172.16.0.1", "192.168.0.1", "198.18.0.1"],
  ...["224.0.0.1", "255.255.255.255", "::", "::1", "::7f00:1", "fc00::1", "fe80::1", "fec0::1", "ff02::1", "2001::1"],
  ...["::ffff:10.0.0.1", "64:ff9b::a00:1", "64:ff9b:1::808:808", "2002:a00:1::", "4000::1"],
])("%s is reached only when listed, by address or by name", (address) => {
  const host = address.includes(":") ? `[${address}]` : address;
  const named = new URL("https://api.example.com");
  expect(refusal(["public"], `http://${host}`)).toContain("may not reach");
  expect(refuseAddress(parseEgress(["public", named.host]), named, address)).toContain("only when listed");
  expect(refuseAddress(parseEgress([named.host, `${host}:81`]), named, address)).toContain("only when listed");
  expect(refuseAddress(parseEgress([named.host, host]), named, address)).toBeUndefined();
});

test("a listed name is reached at any public address, but localhost is not", () => {
  const rules = parseEgress(["api.example.com", "localhost"]);
  for (const address of ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "2002:808:808::"]) {
    expect(refuseAddress(rules, new URL("https://api.example.com"), address)).toBeUndefined();
    expect(refuseAddress(rules, new URL("http://localhost"), address)).toBeDefined();
  }
});

test("other spellings of an address are judged as that address", () => {
  for (const host of ["2130706433", "0x7f.1", "127.1", "127.0.0.1."])
    expect(refusal(["public"], `http://${host}`)).toContain('"127.0.0.1"');
});

test.each([
  ...["", "*", "*.", "a.*.com", "a..com", "https://a.com", "a.com/v1", "a.com/8", "a.com:0", "a.com:65536", "a b"],
  ...["me@a.com", "::1", "[::g]", "10.1", "010.0.0.1", "*.10.0.0.1", "10.0.0.0/33", "10.0.0.0:80/8", "::ffff:0:0/96"],
])("%j is refused, with the accepted forms", (entry) => {
  expect(() => parseEgress(["ok.example", entry])).toThrow(
    expect.objectContaining({ code: "invalid_agent", message: expect.stringContaining(`"${entry}" is not a host`) }),
  );
});
