/** Fills the private cache, so that no test's time-out has to cover a download. */

import { fetchEnginePrograms } from "./docker-programs.ts";
import { fetchMinio } from "./minio.ts";
import { startPostgres } from "./postgres.ts";
import { fetchSeaweed } from "./seaweedfs.ts";

await (await startPostgres("none")).stop();
await fetchMinio();
await fetchSeaweed();
await fetchEnginePrograms();
