import { Client } from "../client/index.ts";
import { DataFolder } from "../local/data-folder.ts";
import type { Duration } from "../protocol/duration.ts";
import { DormouseError } from "../protocol/errors.ts";

export interface Target {
  url?: string;
  data: string;
}

/** Finds the gateway and its key. The data folder's key goes to the fleet that runs in that folder, and nowhere else. */
export function connect(target: Target, retryFor: Duration = "10s"): Client {
  const { DORMOUSE_URL, DORMOUSE_API_KEY } = process.env;
  const namedUrl = target.url || DORMOUSE_URL;
  const local = namedUrl && DORMOUSE_API_KEY ? undefined : new DataFolder(target.data).runningFleet();
  const url = namedUrl?.replace(/\/$/, "") || local?.url;
  if (!url) {
    const fix = "start one with `dormouse dev`, or name one with --data, --url or DORMOUSE_URL";
    throw new DormouseError("unavailable", `no fleet is running in ${target.data}: ${fix}`);
  }
  const apiKey = DORMOUSE_API_KEY?.trim() || (url === local?.url ? local.apiKey : undefined);
  if (!apiKey) throw new DormouseError("unauthorized", `there is no API key for ${url}: set DORMOUSE_API_KEY`);
  return new Client({ url, apiKey, retryFor });
}
