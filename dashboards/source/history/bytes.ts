// The encodings of Prometheus's storage.

const castagnoli = Uint32Array.from({ length: 256 }, (_, byte) => {
  for (let bit = 0; bit < 8; bit++) byte = (byte >>> 1) ^ (byte & 1 ? 0x82f63b78 : 0);
  return byte;
});

function checksum(data: Uint8Array) {
  let crc = -1;
  for (const byte of data) crc = (castagnoli[(crc ^ byte) & 255] ?? 0) ^ (crc >>> 8);
  return ~crc >>> 0;
}

export class Bytes {
  private buffer = Buffer.allocUnsafe(64);
  length = 0;

  private reserve(count: number) {
    if (this.length + count > this.buffer.length)
      this.buffer = Buffer.concat([this.view()], Math.ceil(1.5 * (this.length + count)));
    return this.buffer;
  }

  view(): Uint8Array {
    return this.buffer.subarray(0, this.length);
  }

  clear() {
    this.length = 0;
    return this;
  }

  byte(value: number) {
    this.reserve(1)[this.length++] = value;
    return this;
  }

  append(data: Uint8Array) {
    this.reserve(data.length).set(data, this.length);
    this.length += data.length;
    return this;
  }

  hex(digits: string) {
    return this.append(Buffer.from(digits, 'hex'));
  }

  u32(value: number) {
    this.length = this.reserve(4).writeUInt32BE(value, this.length);
    return this;
  }

  /** Division, since a time in milliseconds has more than 32 bits. */
  varint(value: number) {
    for (; value >= 128; value = Math.floor(value / 128)) this.byte((value % 128) + 128);
    return this.byte(value);
  }

  text(value: string) {
    return this.varint(Buffer.byteLength(value)).append(Buffer.from(value));
  }

  align(to: number) {
    while (this.length % to) this.byte(0);
    return this;
  }

  withChecksum(data: Uint8Array) {
    return this.append(data).u32(checksum(data));
  }

  section(content: Bytes) {
    return this.u32(content.length).withChecksum(content.view());
  }
}
