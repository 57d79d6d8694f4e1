/** A file's path in a URL is percent-encoded bytes, which need not be UTF-8. */

import type { IncomingMessage } from "node:http";
import { DormouseError } from "../../../libs/protocol/errors.ts";
import type { FilePath } from "../../../libs/protocol/workspace.ts";

const FILE_IN_URL = /^(\/v1\/agents\/[^/?]*\/sessions\/[^/?]*\/files\/)([^?]*%[^?]*)/;

/** Encodes the path once more, since the router decodes it and refuses what is not UTF-8. */
export const shieldFilePath = ({ url = "" }: IncomingMessage): string =>
  url.replace(FILE_IN_URL, (_, route, path) => route + path.replaceAll("%", "%25"));

export function decodePath(encoded: string): string {
  if (/%(?![0-9a-f]{2})/i.test(encoded))
    throw new DormouseError("invalid_request", "the file's path is not percent-encoded: write % as %25");
  return encoded.replace(/%(..)/g, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16)));
}

export const encodePath = (path: FilePath): string =>
  path.replace(/[^\w./~-]/g, (byte) => `%${byte.charCodeAt(0).toString(16).padStart(2, "0").toUpperCase()}`);
