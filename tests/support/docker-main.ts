/** `npm run engine`: a private engine for many runs of the tests. It ends with this process. */

import { startEngine } from "./docker.ts";

console.log(`export TEST_DOCKER_ENGINE=${(await startEngine()).url}`);
