import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { makeWorld, pass, SIZES } from "../../tests/support/pool.ts";
import { Pools } from "./pools.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const planOf = (image) => ({ key: image, driver: "docker", spec: { kind: "code", image } });
const ACME = { tenant: "acme", path: "acme.a" };

function makePools() {
  const world = makeWorld();
  const pulled = [];
  const driver = {
    async ensureImage(image) {
      pulled.push(image);
      if (image === "absent") throw new Error("no such image");
    },
    start: async ({ image }, signal) => Object.assign(await world.start(signal), { image }),
  };
  const pools = new Pools({
    sizes: { ...SIZES, minIdle: 1, maxTotal: 3 },
    standard: planOf("standard"),
    keepsStandard: false,
    maxPerTenant: 2,
    driverNamed: async () => driver,
    open: async (sandbox) => sandbox,
    log: { warn() {} },
  });
  onTestFinished(() => pools.close());
  const take = async (image, owner = "s", user = ACME) =>
    (await Promise.all([pools.take(planOf(image), user, new AbortController().signal, owner), pass(1000)]))[0];
  const images = () => [...new Set(world.alive().map(({ image }) => image))].sort();
  return { world, pools, pulled, take, images };
}

test("a pool begins with its first takers, who share one pull", async () => {
  const { pulled, take, images } = makePools();
  await pass(1000);
  expect(images()).toEqual([]);
  const [first, second] = await Promise.all([take("x", "s1"), take("x", "s2")]);
  expect([first === second, pulled]).toEqual([false, ["x"]]);
});

test("an owner whose agent now asks for something else loses its parked one", async () => {
  const { pools, take } = makePools();
  const old = await take("x");
  pools.park(old, "s");
  expect([(await take("y")).image, old.isDead]).toEqual(["y", true]);
});

test("a tenant's unused pools give way to its new ones, and past its limit it alone is refused", async () => {
  const { pools, take, images } = makePools();
  for (let count = 0; count < 10; count++) pools.park(await take(`v${count}`, `s${count}`), `s${count}`);
  expect(images()).toEqual(["v8", "v9"]);
  const [kept] = [await take("v8", "s8"), await take("v9", "s9")];
  await expect(take("more")).rejects.toThrow("sandbox.maxPoolsPerTenant (2)");
  await take("standard");
  await take("theirs", "t", { tenant: "beta", path: "beta.a" });
  pools.offer(kept, () => {
    setTimeout(() => pools.park(kept, "s8"), 10);
    return true;
  });
  await take("more");
  expect(images()).toEqual(["more", "standard", "theirs", "v9"]);
});

test("a pool drains when the last agent that wanted it has moved on", async () => {
  const { pools, take, images } = makePools();
  pools.park(await take("x", "s1"), "s1");
  pools.park(await take("x", "s2", { tenant: "acme", path: "acme.b" }), "s2");
  pools.keepOnly("acme.a", [planOf("y")]);
  pools.keepOnly("acme.b", [planOf("y"), planOf("x")]);
  await pass(1000);
  expect(pools.counts()).toMatchObject({ idle: 1, parked: 2 });
  pools.keepOnly("acme.b", [planOf("y")]);
  await pass(1000);
  expect(images()).toEqual([]);
});

test("what has never worked is refused with its cause, and tried again only for the next taker", async () => {
  const { world, take } = makePools();
  const refusal = (code, cause) => ({ code, message: expect.stringMatching(cause) });
  await expect(take("absent")).rejects.toMatchObject(refusal("invalid_config", /image absent: no such image/));
  world.failing = true;
  await expect(take("x")).rejects.toMatchObject(refusal("invalid_config", /image x: no room/));
  await pass(60_000);
  expect(world.signals).toHaveLength(3);
  world.failing = false;
  await take("x");
  world.failing = true;
  await take("x", "spare");
  await expect(take("x", "other")).rejects.toMatchObject(refusal("unavailable", /no room/));
});
