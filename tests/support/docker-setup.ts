/**
 * One engine for all of tests/sandboxes. Tests get `{ url, image }` from `inject("engine")`, or null if there is none.
 * TEST_DOCKER_ENGINE=none does without. Set to the URL that `npm run engine` prints, it uses that engine.
 */

import { DEFAULT_IMAGE } from "../../libs/sandbox/docker/images.ts";
import { engineObstacle, startEngine } from "./docker.ts";

export default async function setup({ provide }) {
  const chosen = process.env.TEST_DOCKER_ENGINE;
  if (chosen && chosen !== "none") return provide("engine", { url: chosen, image: DEFAULT_IMAGE });
  const obstacle = chosen ? "TEST_DOCKER_ENGINE is none" : engineObstacle();
  if (obstacle) {
    if (process.env.CI) throw new Error(`The tests of Docker and gVisor cannot run: ${obstacle}`);
    console.warn(`Skipping the tests of Docker and gVisor: ${obstacle}`);
    return provide("engine", null);
  }
  const { url, image, stop } = await startEngine();
  provide("engine", { url, image });
  return stop;
}
