import { DormouseError } from "../protocol/errors.ts";
import { hostOf, matchesHost, parseHostPattern, portOf } from "./hosts.ts";

type Matcher = (method: string, url: URL) => boolean;

const ROUTE = /^(?<method>[a-z]+) +(?:(?<protocol>https?:)\/\/)?(?<authority>[^/\s]+)(?<path>\/[^\s?#]*)$/i;
const FORMS =
  'a method, a host and a path without a query, as in "POST api.example.com/v1/search" or ' +
  '"PUT https://*.example.com:8443/v1/*", where * is one whole segment or, at the end, the rest of the path';

/** Tells whether a request is on an agent's `idempotent` list. The query is ignored. */
export function parseRoutes(entries: string[]): Matcher {
  const routes = entries.map(parseRoute);
  return (method, url) => routes.some((matches) => matches(method.toUpperCase(), url));
}

function parseRoute(entry: string): Matcher {
  const { method = "", protocol, authority = "", path = "" } = ROUTE.exec(entry)?.groups ?? {};
  const host = parseHostPattern(authority);
  // Spelled as a request's URL will spell it.
  const segments = new URL(`http://host${path}`).pathname.split("/");
  if (!host || segments.some((segment) => segment !== "*" && segment.includes("*")))
    throw new DormouseError("invalid_agent", `The idempotent entry ${JSON.stringify(entry)} is not ${FORMS}`);
  return (requestMethod, url) =>
    requestMethod === method.toUpperCase() &&
    (protocol === undefined || url.protocol === protocol.toLowerCase()) &&
    matchesHost(host, hostOf(url), portOf(url)) &&
    matchesPath(segments, url.pathname.split("/"));
}

function matchesPath(pattern: string[], segments: string[]): boolean {
  const fits = pattern.at(-1) === "*" ? segments.length >= pattern.length : segments.length === pattern.length;
  return fits && pattern.every((segment, index) => segment === "*" || segment === segments[index]);
}
