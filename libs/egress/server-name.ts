import { Transform } from "node:stream";
import { authorityOf, hostOf, isAddress, matchesPort, portOf } from "./hosts.ts";
import { allowsPublic, type EgressRules } from "./rules.ts";

// From RFC 8446 and RFC 6066.
const HANDSHAKE = 22;
const CLIENT_HELLO = 1;
const SERVER_NAME = 0;
const RECORD_HEADER_BYTES = 5;
const VERSION_AND_RANDOM_BYTES = 34;

/** Splits off a field that starts with its length. Throws if it is cut short. */
function field(data: Buffer, lengthBytes: number): [field: Buffer, rest: Buffer] {
  const end = lengthBytes + data.readUIntBE(0, lengthBytes);
  if (end > data.length) throw new RangeError("The field is cut short");
  return [data.subarray(lengthBytes, end), data.subarray(end)];
}

/** The one name in a record that holds a whole ClientHello. */
function serverNameIn(record: Buffer): string | undefined {
  try {
    const [message] = field(record.subarray(3), 2);
    if (message[0] !== CLIENT_HELLO) return undefined;
    let rest = field(message.subarray(1), 3)[0].subarray(VERSION_AND_RANDOM_BYTES);
    // The session's id, the cipher suites and the compression methods.
    for (const lengthBytes of [1, 2, 1]) [, rest] = field(rest, lengthBytes);
    const names: string[] = [];
    for (let [extensions] = field(rest, 2); extensions.length > 0; ) {
      const [extension, others] = field(extensions.subarray(2), 2);
      if (extensions.readUInt16BE() === SERVER_NAME) {
        const [name, moreNames] = field(field(extension, 2)[0].subarray(1), 2);
        if (moreNames.length > 0) return undefined;
        names.push(name.toString("latin1"));
      }
      extensions = others;
    }
    return names.length === 1 ? names[0]?.toLowerCase().replace(/\.$/, "") : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Many hosts can share an address, so a tunnel to a name holds back its first bytes until they show that TLS asks for
 * that name. Other protocols pass, except on the web's ports, where a Host header could name any neighbour.
 */
export function serverNameChecks(
  rules: EgressRules,
  origin: URL,
  refuse: (refusal: string) => Promise<never>,
): Transform[] {
  const host = hostOf(origin);
  const port = portOf(origin);
  if (isAddress(host) || host === "localhost" || allowsPublic(rules, port)) return [];
  const refusal = `The tunnel to ${authorityOf(origin)} did not start with TLS for that name, as ${rules.list} requires.`;
  let held: Buffer[] | undefined = [];
  let heldBytes = 0;
  let neededBytes = 1;
  const check = new Transform({
    transform(data: Buffer, _, done) {
      if (!held) return done(null, data);
      held.push(data);
      heldBytes += data.length;
      if (heldBytes < neededBytes) return done();
      const start = Buffer.concat(held);
      const isTls = start[0] === HANDSHAKE;
      if (isTls) neededBytes = RECORD_HEADER_BYTES + (heldBytes < RECORD_HEADER_BYTES ? 0 : start.readUInt16BE(3));
      if (heldBytes < neededBytes) return done();
      held = undefined;
      if (isTls ? serverNameIn(start) === host : !matchesPort(undefined, port)) done(null, start);
      else refuse(refusal).catch(done);
    },
  });
  return [check];
}
