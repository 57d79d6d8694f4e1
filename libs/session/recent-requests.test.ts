import fc from "fast-check";
import { expect, test } from "vitest";
import { decode, encode } from "../protocol/codec.ts";
import { RecentRequests } from "./recent-requests.ts";

function store(requests, path, body) {
  const url = `https://api.test/${path}`;
  const record = { method: "POST", url, ...requests.difference(`POST ${url}`, body) };
  requests.apply(record);
  return record;
}

test("every body is rebuilt from its record, also by a reader that starts from a snapshot", () => {
  const run = fc.tuple(fc.constantFrom("a", "b"), fc.constantFrom(0, 1, 511, 1024, 3000));
  const body = fc.array(run, { maxLength: 4 }).map((runs) => Buffer.from(runs.map(([c, n]) => c.repeat(n)).join("")));
  const request = fc.tuple(fc.nat(5), fc.option(body, { nil: undefined }));
  fc.assert(
    fc.property(fc.array(request, { maxLength: 30, size: "max" }), (requests) => {
      const writer = new RecentRequests();
      for (const [path, body] of requests) {
        const reader = new RecentRequests(decode(encode(writer.entries)));
        const rebuilt = reader.apply(decode(encode(store(writer, path, body))));
        expect(rebuilt && Buffer.from(rebuilt).toString()).toBe(body?.toString());
      }
    }),
    { seed: 1 },
  );
});

test("a growing prompt is stored as its growth, whatever small requests come between", () => {
  const requests = new RecentRequests();
  const prompt = (middle) => Buffer.from(`${"<".repeat(70_001)}${middle}${">".repeat(1500)}`);
  store(requests, "chat", prompt(""));
  for (let tool = 0; tool < 10; tool++) store(requests, `tool${tool}`, Buffer.from("{}"));
  expect(store(requests, "chat", prompt("more"))).toMatchObject({ keep: [70_001, 1500], data: Buffer.from("more") });
});

test("only the four routes last used are kept", () => {
  const requests = new RecentRequests();
  for (const path of "abcdae") store(requests, path, Buffer.alloc(1000));
  expect(requests.entries.map(([route]) => route.at(-1))).toEqual([..."cdae"]);
});
