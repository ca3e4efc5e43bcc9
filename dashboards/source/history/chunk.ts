// Prometheus's XOR encoding of samples, always in its widest form.
import { Bytes } from './bytes';

/** NaN marks the end of a series, as a scrape does that no longer finds it. */
export type Sample = [unixSeconds: number, value: number];

const staleMarker = [0x7ff00000, 2] as const;
const float = new DataView(new ArrayBuffer(8));

function halves(value: number): readonly [high: number, low: number] {
  float.setFloat64(0, value);
  return Number.isNaN(value) ? staleMarker : [float.getUint32(0), float.getUint32(4)];
}

class Bits {
  private waiting = 0;
  private count = 0;

  constructor(private readonly out: Bytes) {}

  /** At most 16 bits. */
  put(value: number, width: number) {
    this.waiting = (this.waiting << width) | (value & ((1 << width) - 1));
    for (this.count += width; this.count >= 8; this.count -= 8)
      this.out.byte((this.waiting >>> (this.count - 8)) & 255);
    return this;
  }

  put64(high: number, low: number) {
    this.put(high >>> 16, 16)
      .put(high, 16)
      .put(low >>> 16, 16)
      .put(low, 16);
  }

  varint(value: number) {
    for (const byte of new Bytes().varint(value).view()) this.put(byte, 8);
  }

  finish() {
    this.put(0, 7);
    return this.out.view();
  }
}

/** Begins with the byte that names the encoding. */
export function encodeChunk(samples: Sample[]): Uint8Array {
  const bits = new Bits(new Bytes().byte(1)).put(samples.length, 16);
  let last = { time: 0, step: 0, high: 0, low: 0 };
  for (const [index, [seconds, value]] of samples.entries()) {
    const time = 1000 * seconds;
    const step = time - last.time;
    const [high, low] = halves(value);

    if (index === 0) bits.varint(2 * time);
    else if (index === 1) bits.varint(step);
    else if (step === last.step) bits.put(0, 1);
    else bits.put(0b1111, 4).put64(Math.floor((step - last.step) / 2 ** 32), step - last.step);

    if (index === 0) bits.put64(high, low);
    else if (high === last.high && low === last.low) bits.put(0, 1);
    else
      bits
        .put(0b11, 2)
        .put(0, 11)
        .put64(high ^ last.high, low ^ last.low);
    last = { time, step, high, low };
  }
  return bits.finish();
}
