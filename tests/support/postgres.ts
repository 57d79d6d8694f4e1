import { execFile } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { chown, cp, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import pg from "pg";
import { Child } from "../../libs/local/child.ts";
import { freePort } from "../../libs/local/ports.ts";
import { environmentOf, unpackedPackage } from "../../libs/local/programs.ts";
import { sandboxUser } from "../../libs/sandbox/bubblewrap/user.ts";
import { until } from "./fleet.ts";

function programsIn(root) {
  const versions = join(root, "usr/lib/postgresql");
  const folders = existsSync(versions) ? readdirSync(versions).map((version) => join(versions, version, "bin")) : [];
  return folders.findLast((folder) => existsSync(join(folder, "postgres")));
}

/** The root of Debian's PostgreSQL: the system's if it is installed, or else a copy in the private cache. */
const findPostgres = async () => (programsIn("/") ? "/" : unpackedPackage("postgresql"));

/** A private server on loopback that asks for a password. PostgreSQL refuses to run as root. */
export async function startPostgres(password) {
  const folder = await mkdtemp(join(tmpdir(), "dormouse-postgres-"));
  let root = await findPostgres();
  if (sandboxUser) await chown(folder, sandboxUser.uid, sandboxUser.gid);
  if (sandboxUser && root !== "/") {
    // Root's cache is closed to other users. The compiler for queries is large and not needed.
    await cp(root, join(folder, "root"), {
      recursive: true,
      verbatimSymlinks: true,
      filter: (path) => !/llvm|libz3/i.test(path),
    });
    root = join(folder, "root");
  }
  const env = root === "/" ? {} : environmentOf(root);
  const asUser = sandboxUser
    ? ["setpriv", `--reuid=${sandboxUser.uid}`, `--regid=${sandboxUser.gid}`, "--clear-groups"]
    : [];
  const commandOf = (program, ...args) => [
    ...asUser,
    join(programsIn(root), program),
    "-D",
    join(folder, "data"),
    ...args,
  ];

  await writeFile(join(folder, "password"), password, { mode: 0o644 });
  const options = [
    "--username=agent",
    `--pwfile=${folder}/password`,
    "--auth=scram-sha-256",
    "--no-locale",
    "--no-sync",
  ];
  const [initdb, ...initArgs] = commandOf("initdb", ...options);
  await promisify(execFile)(initdb, initArgs, { cwd: folder, env: { ...process.env, ...env } });

  const port = await freePort();
  const settings = [`port=${port}`, "listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "jit=off"];
  const [command, ...args] = commandOf("postgres", ...settings.map((setting) => `--${setting}`));
  const server = new Child({ name: "postgres", command: "env", args: ["-C", folder, command, ...args], env });
  server.start();
  const pool = new pg.Pool({ host: "127.0.0.1", port, user: "agent", password, database: "postgres" });
  const query = async (text, values?) => (await pool.query(text, values)).rows;
  await until(() => query("select 1").catch(() => false), "PostgreSQL to start");

  return {
    port,
    query,
    async stop() {
      // It resolves before its connections have closed, so the server may yet end them with an error.
      await pool.on("error", () => {}).end();
      // SIGTERM would wait for every client to leave.
      server.kill("SIGINT");
      await server.exited;
      await rm(folder, { recursive: true, force: true });
    },
  };
}
