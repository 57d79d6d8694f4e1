import { randomBytes } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { PACK_BYTES } from "../../libs/protocol/workspace.ts";
import { FileTree } from "../../libs/session/file-tree.ts";
import { MiB, onEachDriver } from "../support/code-sandboxes.ts";
import { storeFiles } from "../support/memory-packs.ts";

/** The workspace as Python sees it. It unlocks what it must read, and locks it again. */
const LISTING = `python3 -S - <<'END'
import hashlib, os, stat
def show(path):
  s = os.lstat(path); mode = stat.S_IMODE(s.st_mode)
  if stat.S_ISLNK(s.st_mode): return print(path, "->", os.readlink(path))
  if not (stat.S_ISDIR(s.st_mode) or stat.S_ISREG(s.st_mode)): return
  locked = mode & 0o500 != 0o500 if stat.S_ISDIR(s.st_mode) else not mode & 0o400
  if locked: os.chmod(path, 0o700)
  if stat.S_ISREG(s.st_mode): print(path, oct(mode), s.st_mtime_ns // 10**6, hashlib.md5(open(path, "rb").read()).hexdigest())
  else:
    print(path, oct(mode))
    for name in sorted(os.listdir(path)): show(path + b"/" + name)
  if locked: os.chmod(path, mode)
for name in sorted(os.listdir(b".")): show(name)
END`;

const NAMES = ["a", "b", "c", "$'\\xff\\n'", "'é *'"];
const path = fc.array(fc.constantFrom(...NAMES), { minLength: 1, maxLength: 2 }).map((names) => names.join("/"));
const edit = fc
  .tuple(path, path, fc.constantFrom(0, 1, 40_000, PACK_BYTES, PACK_BYTES + 1), fc.constantFrom(0, 444, 555, 755, 2750))
  .chain(([p, q, size, mode]) =>
    fc.constantFrom(
      `head -c ${size} /dev/urandom > ${p}`,
      `head -c ${size} /dev/zero >> ${p}`,
      `echo $RANDOM > ${p}`,
      `mkdir -p ${p}`,
      `rm -rf ${p}; mkdir -p ${p}/a; echo x > ${p}/b`,
      `chmod -R u+rwx ${p}; rm -rf ${p}`,
      `mv -T ${p} ${q}`,
      `cp -aT ${p} ${q}`,
      `rm -rf ${q}; ln -sT ${p} ${q}`,
      `ln -PT ${p} ${q}`,
      `chmod ${mode} ${p}`,
      `touch -d @${size}.${mode} ${p}`,
      `truncate -s ${size} ${p}`,
    ),
  );

const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const overLimit = (name) => ({ code: "limit_exceeded", message: expect.stringContaining(name) });

onEachDriver(({ name, open, shared }) => {
  /** The shared sandbox, emptied, for a new session. */
  async function emptied() {
    const bench = await shared();
    bench.box.configure({ exclude: [], env: {} });
    bench.tree = new FileTree();
    bench.packs.beforePut = async () => {};
    await bench.sh(
      "chmod -R u+rwx /workspace/* /tmp/* 2>/dev/null || :; rm -rf /workspace/{*,.dormouse-artifacts} /tmp/*",
    );
    await bench.box.rescan();
    await bench.restore();
    return bench;
  }
  async function uploadedBy(bench, command) {
    await bench.sh(command);
    bench.packs.puts.length = 0;
    await bench.collect();
    return sum(bench.packs.puts);
  }

  test("every kind of entry, mode, time and name reaches a new sandbox", async () => {
    const first = await emptied();
    // gVisor misreports a fraction of a second before 1970.
    const year = name === "gvisor" ? 1971 : 1960;
    await first.sh(`
      mkdir -p empty locked/inner read-only; touch nothing ${"n".repeat(255)}
      echo 1 > $'not-\\xff\\xfe-text'; echo 2 > $'two\\nlines'; echo 3 > ./-rf; echo 4 > __proto__; echo 5 > ...
      echo 6 > locked/inner/file; echo 7 > read-only/file; echo 8 > tool; ln tool hard
      head -c 1300000 /dev/urandom > large; truncate -s 2M sparse
      ln -s /etc/passwd out; ln -s $'nowhere\\xff' dangling; ln -s locked to-folder; ln -s loop loop
      touch -d '${year}-01-01 00:00:00.123' nothing; touch -d @1700000000.001 large
      mkfifo fifo; python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("socket")'
      chmod 4751 tool; chmod 0 locked/inner/file locked/inner locked; chmod 555 read-only; chmod 1777 empty`);
    const listing = await first.sh(LISTING);
    expect(await first.collect()).toHaveLength(listing.trim().split("\n").length);
    expect(await first.sh(LISTING)).toBe(listing);
    const second = await open({ tree: first.tree, packs: first.packs });
    await second.restore();
    expect(await second.sh(LISTING)).toBe(listing);
    expect(await second.sh("stat -c %h hard; test ! -e fifo -a ! -e socket")).toBe("1\n");
    expect([await first.collect(), await second.collect()]).toEqual([[], []]);
  });

  test("random edits are collected, restored elsewhere and rolled back", async () => {
    const first = await emptied();
    const session = { tree: first.tree, packs: first.packs };
    const second = await open(session);
    const edits = fc.array(edit, { minLength: 12, maxLength: 12 }).map((lines) => lines.join("\n"));
    let listing;
    for (const [kept, undone] of fc.sample(fc.tuple(edits, edits), {
      seed: 4,
      numRuns: name === "bubblewrap" ? 12 : 3,
    })) {
      await first.run(kept);
      await first.collect();
      listing = await first.sh(LISTING);
      await second.run(undone);
      await second.box.rescan();
      await second.restore();
      expect(await second.sh(LISTING), `${kept}\n\nover\n\n${undone}`).toBe(listing);
    }
    const fresh = await open(session);
    await fresh.restore();
    expect(await fresh.sh(LISTING)).toBe(listing);
    expect(first.tree.count).toBeGreaterThan(3);
  });

  test("only new pieces are uploaded, and a removed folder is one change", async () => {
    const bench = await emptied();
    const size = 3 * PACK_BYTES + 10;
    expect(await uploadedBy(bench, `mkdir -p d/e; head -c ${size} /dev/urandom > d/a; cp d/a d/e/twin`)).toBe(size);
    expect(await uploadedBy(bench, "mv d/a b")).toBe(0);
    expect(await uploadedBy(bench, "touch -d @5 b; chmod 600 b")).toBe(0);
    await bench.sh("rm -r d");
    expect(await bench.collect()).toEqual(["-d"]);
    expect(await uploadedBy(bench, "cp b c")).toBe(0);
    expect(await uploadedBy(bench, "printf 12345 >> c")).toBe(15);
    const content = randomBytes(100);
    bench.tree.apply(await storeFiles(bench.packs, { put: content }));
    await bench.restore();
    expect(await uploadedBy(bench, "cp put copy")).toBe(0);
  });

  test("a rewrite that keeps the size and the mtime is seen", async () => {
    const bench = await emptied();
    for (let round = 10; round < 17; round++) {
      await bench.sh(`printf ${round} > same; touch -d @5 same; ${round % 5 === 0 ? "sleep 0.03" : ""}`);
      await bench.collect();
      expect(await bench.stored("same")).toBe(`${round}`);
    }
  });

  test("a scan and a restore may take many messages", async () => {
    const first = await emptied();
    await first.sh(`mkdir ${"d".repeat(200)}; cd d*; for n in {1..600}; do echo $n > $n; done`);
    expect(await first.collect()).toHaveLength(601);
    const second = await open({ tree: first.tree, packs: first.packs });
    await second.restore();
    expect(await second.sh("cat d*/* | sort -n | md5sum")).toBe(await second.sh("seq 600 | md5sum"));
  });

  test("restore reads each pack once, and writes nothing for an equal tree", async () => {
    const bench = await emptied();
    const names = Array.from({ length: 30 }, (_, index) => `${index % 3}/${index}`);
    const files = Object.fromEntries(names.map((path) => [path, randomBytes(50_000)]));
    bench.tree.apply(await storeFiles(bench.packs, files));
    bench.packs.reads.length = 0;
    await bench.restore();
    expect([bench.packs.reads.length, new Set(bench.packs.reads).size]).toEqual([3, 3]);
    const stamps = await bench.sh("stat -c '%i %z' . * */*");
    const equal = new FileTree();
    equal.apply(structuredClone([...bench.tree.walk()]));
    await bench.box.restore(equal, bench.packs);
    expect(await bench.sh("stat -c '%i %z' . * */*")).toBe(stamps);
    expect(bench.packs.reads).toHaveLength(3);
  });

  test("restore never writes through a link, even one that no scan has seen", async () => {
    const bench = await emptied();
    await bench.sh("mkdir d e /tmp/outside; echo kept | tee f h e/f /tmp/outside/f");
    await bench.collect();
    await bench.sh(
      "rm -r d e f h; ln -s /tmp/outside d; ln -s /tmp/outside e; ln -s /tmp/outside/f f; ln f h; ln -f h i",
    );
    bench.tree.apply([...(await storeFiles(bench.packs, { "d/f": "1", f: "2", h: "3" })), ["e/f", null]]);
    await bench.restore();
    expect(await bench.sh("cat d/f f h /tmp/outside/*")).toBe("123kept\n");
  });

  test("a change to the tree between a restore and a collect is not undone", async () => {
    const bench = await emptied();
    bench.tree.apply(await storeFiles(bench.packs, { outside: "1" }));
    await bench.sh("printf 2 > inside");
    expect(await bench.collect()).toEqual(["inside"]);
    await bench.restore();
    expect(await bench.sh("cat outside inside")).toBe("12");
  });

  test("excluded paths and artifacts are neither stored nor touched", async () => {
    const bench = await emptied();
    bench.box.configure({ exclude: ["node_modules", "/build", "*.pyc", "!keep.pyc", "é/"], env: {} });
    const folders = "node_modules a/node_modules build a/build .dormouse-artifacts a/.dormouse-artifacts é";
    await bench.sh(`for d in ${folders}; do mkdir -p $d; touch $d/f; done; touch a/x.pyc a/X.PYC keep.pyc`);
    const stored = [
      "a",
      "a/.dormouse-artifacts",
      "a/.dormouse-artifacts/f",
      "a/X.PYC",
      "a/build",
      "a/build/f",
      "keep.pyc",
    ];
    expect(await bench.collect()).toEqual(stored);
    bench.tree.apply(await storeFiles(bench.packs, { ".dormouse-artifacts/log": "1", "put.pyc": "2" }));
    expect(await bench.box.rescan()).toEqual({ changed: false, busy: false });
    await bench.restore();
    await bench.sh(
      `for d in ${folders}; do test -e $d/f; done; test -e a/x.pyc -a ! -e .dormouse-artifacts/log; echo >> put.pyc`,
    );
    expect(await bench.collect()).toEqual(["put.pyc"]);
  });

  test("a file that a running command is writing waits, and a background process's does not", async () => {
    const bench = await emptied();
    await bench.sh("printf old > rewritten");
    await bench.collect();
    await bench.box.spawn("logger", { command: "exec > log; printf line; sleep 100" });
    await bench.until("test -s log");
    const writer = await bench.begin(`
      printf whole > closed; exec 3> new 4> rewritten 5< closed; printf half >&3; printf half >&4; echo
      until [ -e /tmp/go ]; do sleep 0.02; done; printf ' and half' >&3`);
    expect(await bench.collect()).toEqual(["closed", "log"]);
    await bench.restore();
    expect([await bench.stored("rewritten"), await bench.sh("cat new; touch /tmp/go")]).toEqual(["old", "half"]);
    await writer.ended;
    expect(await bench.collect()).toEqual(["new", "rewritten"]);
    expect(await bench.stored("new")).toBe("half and half");
    await bench.box.stop("logger");
  });

  test.each([
    ["a background process", ["-gone", "big", "changed"], "third, longer"],
    ["a command", ["big"], "first"],
  ])("files that %s changes after the scan are stored whole", async (who, paths, content) => {
    const bench = await emptied();
    await bench.sh("printf first | tee changed > gone");
    await bench.collect();
    // The node cannot read on to the small files while its first uploads are held.
    await bench.sh("head -c 6M /dev/urandom > big; printf second > changed; printf other > gone");
    const command = "printf 'third, longer' > changed; rm gone";
    let changing;
    bench.packs.beforePut = () =>
      (changing ??=
        who === "a command"
          ? bench.sh(command)
          : bench.box.spawn("changer", { command }).then(async () => {
              while ((await bench.box.inspect("changer")).running);
            }));
    expect(await bench.collect()).toEqual(paths);
    expect(await bench.stored("changed")).toBe(content);
    await bench.restore();
    await bench.collect();
    expect([await bench.stored("changed"), bench.tree.get("gone")]).toEqual(["third, longer", undefined]);
    expect(await bench.box.rescan()).toMatchObject({ changed: false });
  });

  test("a workspace over a limit is refused, and is collected once it fits", async () => {
    const bench = await emptied();
    for (const [command, limit] of [
      ["mkdir bad; touch bad/{1..20}", "limits.workspaceFiles"],
      ["truncate -s 1T bad", "codeSandbox.diskBytes"],
      ["mkdir bad; head -c 9M /dev/zero > bad/0; for n in 1 2 3; do ln bad/0 bad/$n; done", "codeSandbox.diskBytes"],
      [`mkdir -p bad/${`${"d".repeat(200)}/`.repeat(20)}`, "has over 4000 bytes"],
    ]) {
      await bench.sh(`echo $RANDOM >> good; ${command}`);
      await expect(bench.collect(21)).rejects.toMatchObject(overLimit(limit));
      await bench.sh("rm -r bad");
      expect(await bench.collect(21)).toEqual(["good"]);
    }
  });

  test("after a failed upload, the changes can be collected again or rolled back", async () => {
    const bench = await emptied();
    async function failAfter(command) {
      await bench.sh(command);
      bench.packs.beforePut = () => Promise.reject(new Error("storage is down"));
      await expect(bench.collect()).rejects.toThrow("storage is down");
      bench.packs.beforePut = async () => {};
    }
    await failAfter("printf 1 > a");
    expect(await bench.collect()).toEqual(["a"]);
    await failAfter("printf 2 | tee a b");
    await bench.restore();
    expect([await bench.stored("a"), await bench.sh("cat *")]).toEqual(["1", "1"]);
  });

  test("a sandbox that cannot be restored or rescanned is destroyed", async () => {
    const [damaged, sparse] = await Promise.all([open(), open({ limits: { diskBytes: MiB } })]);
    damaged.tree.apply(await storeFiles(damaged.packs, { a: randomBytes(2 * MiB) }));
    await expect(sparse.box.restore(damaged.tree, damaged.packs)).rejects.toMatchObject(overLimit("diskBytes"));
    await sparse.sh("truncate -s 1T huge");
    await expect(sparse.box.rescan()).rejects.toMatchObject(overLimit("diskBytes"));
    damaged.packs.stored.clear();
    await expect(damaged.restore()).rejects.toThrow("missing from storage");
    expect([damaged.box.isDead, sparse.box.isDead]).toEqual([true, true]);
  });
});
