import { expect, test } from "vitest";
import { Injector } from "./injection.ts";

const hosts = ["api.example.com", "10.0.0.5:81", "203.0.114.7"];
const injector = new Injector([{ name: "KEY", injection: { hosts, header: "x-key", format: "Key {}" } }], (name) => ({
  name,
  value: "$&-value",
}));
const headersFor = (url) => injector.headersFor(new URL(url), [["X-Key", "placeholder"]]);

test.each(["https://api.example.com/a", "http://10.0.0.5:81/"])("%s gets the secret", (url) => {
  expect(headersFor(url)).toEqual([["x-key", "Key $&-value"]]);
});

test.each(["https://api.example.com:8443/", "https://api.example.com.example.org/"])("%s does not", (url) => {
  expect(headersFor(url)).toEqual([["X-Key", "placeholder"]]);
});

test.each(["http://api.example.com/", "http://api.example.com:443/", "http://203.0.114.7/"])("%s is refused", (url) => {
  expect(() => headersFor(url)).toThrow("over plain http");
});
