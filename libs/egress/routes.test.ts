import { expect, test } from "vitest";
import { parseRoutes } from "./routes.ts";

test.each([
  ["POST a.example/v1/search", "https://a.example/v1/search?q=1", "https://a.example/v1/search/all"],
  ["post A.example/v1/search", "http://a.example/v1/search", "http://a.example:81/v1/search"],
  ["POST https://a.example/", "https://a.example", "http://a.example"],
  ["POST 127.0.0.1:9099/v1/*", "http://127.0.0.1:9099/v1/a/b", "http://127.0.0.1:9099/v1"],
  ["POST a.example/v1/*", "https://a.example/v1/a", "https://a.example/v1/../pay"],
  ["POST *.example/shops/*/find", "https://a.example/shops/7/find", "https://a.example/shops/7/8/find"],
  ["POST [::1]:81/é", "http://[::1]:81/é", "http://[::1]:81/e"],
])("%s matches %s but not %s", (entry, matched, other) => {
  const matches = parseRoutes(["PUT other.example/*", entry]);
  expect(matches("POST", new URL(matched))).toBe(true);
  expect(matches("DELETE", new URL(matched))).toBe(false);
  expect(matches("POST", new URL(other))).toBe(false);
});

test.each(["", "a.example/v1", "POST /v1", "POST a.example", "POST ftp://a.example/", "POST a/?q=1", "POST a/v*"])(
  "%j is refused, with the accepted forms",
  (entry) => {
    expect(() => parseRoutes([entry])).toThrow(
      expect.objectContaining({
        code: "invalid_agent",
        message: expect.stringContaining(`"${entry}" is not a method`),
      }),
    );
  },
);
