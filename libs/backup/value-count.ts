/** Of MessagePack's types from 0xc4 on, by first byte: the size of the length field. */
const LENGTH_BYTES = [1, 2, 4, 1, 2, 4, ...Array<number>(15).fill(0), 1, 2, 4];
/** And the bytes that follow whatever the length is. */
const FIXED_BYTES = [0, 0, 0, 1, 1, 1, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17, 0, 0, 0, 2, 4, 2, 4];

/** Whether MessagePack has more than `most` values. Each takes a byte there, and many more once it is decoded. */
export function hasMoreValues(bytes: Uint8Array, most: number): boolean {
  if (bytes.length <= most) return false;
  for (let offset = 0, count = 0; offset < bytes.length; count++) {
    if (count === most) return true;
    const head = bytes[offset++] as number;
    if (head >= 0xa0 && head < 0xc0) offset += head & 0x1f;
    if (head < 0xc4 || head >= 0xe0) continue;
    let length = 0;
    for (let left = LENGTH_BYTES[head - 0xc4] ?? 0; left > 0; left--) length = length * 256 + (bytes[offset++] ?? 0);
    offset += length + (FIXED_BYTES[head - 0xc4] as number);
  }
  return false;
}
