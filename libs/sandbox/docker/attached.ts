import { Duplex } from "node:stream";

export const HEADER_BYTES = 8;
export const STDOUT = 1;

/** Parts the engine's stream into stdout and stderr. Each frame has a header: its stream, three zeros and its length. */
export function frameSplitter(onStdout: (bytes: Buffer) => void, onStderr: (bytes: Buffer) => void) {
  const header = Buffer.alloc(HEADER_BYTES);
  let filled = 0;
  let remaining = 0;
  return (chunk: Buffer): void => {
    for (let at = 0; at < chunk.length; ) {
      if (remaining > 0) {
        const bytes = chunk.subarray(at, at + remaining);
        at += bytes.length;
        remaining -= bytes.length;
        (header[0] === STDOUT ? onStdout : onStderr)(bytes);
      } else {
        const copied = chunk.copy(header, filled, at);
        at += copied;
        filled = (filled + copied) % HEADER_BYTES;
        if (filled === 0) remaining = header.readUInt32BE(4);
      }
    }
  };
}

/** A container's stdin and stdout as one stream. While nobody reads it, the container's writes wait. */
export function channelOver(socket: Duplex, onStderr: (bytes: Buffer) => void): Duplex {
  const channel = new Duplex({
    allowHalfOpen: false,
    read: () => socket.resume(),
    writev(chunks, done) {
      socket.cork();
      for (const [index, { chunk }] of chunks.entries())
        socket.write(chunk, index === chunks.length - 1 ? done : undefined);
      socket.uncork();
    },
    final: (done) => socket.end(() => done()),
    destroy(error, done) {
      socket.destroy();
      done(error);
    },
  });
  socket.on(
    "data",
    frameSplitter((bytes) => channel.push(bytes) || socket.pause(), onStderr),
  );
  socket.once("close", () => channel.push(null));
  return channel.on("error", () => {});
}
