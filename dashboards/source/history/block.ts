// Writes a block of Prometheus's storage, as tsdb/docs/format in its repository lays it out. promtool would take hours.
import { randomInt } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Bytes } from './bytes';
import { encodeChunk, type Sample } from './chunk';

export type Labels = Record<string, string>;

const samplesInChunk = 120;

export class Block {
  private readonly chunks = new Bytes().hex('85BD40DD01000000');
  private readonly series: { labels: string[]; chunks: Uint8Array }[] = [];
  private readonly span = { first: Infinity, last: -Infinity };

  /** Gives a reference to the samples, which `add` takes for any number of series. */
  store(samples: Sample[]): Uint8Array {
    const reference = new Bytes().varint(Math.ceil(samples.length / samplesInChunk));
    let previous: { last: number; place: number } | undefined;
    for (let start = 0; start < samples.length; start += samplesInChunk) {
      const part = samples.slice(start, start + samplesInChunk);
      const [first = 0, last = 0] = [part[0], part.at(-1)].map((sample) => 1000 * (sample?.[0] ?? 0));
      const place = this.chunks.length;
      reference.varint(previous ? first - previous.last : 2 * first).varint(last - first);
      reference.varint(previous ? 2 * (place - previous.place) : place);
      const body = encodeChunk(part);
      this.chunks.varint(body.length - 1).withChecksum(body);
      previous = { last, place };
      this.span.first = Math.min(this.span.first, first);
      this.span.last = Math.max(this.span.last, last);
    }
    return reference.view();
  }

  add(labels: Labels, chunks: Uint8Array) {
    const names = Object.keys(labels).filter((name) => labels[name]);
    this.series.push({ labels: names.sort().flatMap((name) => [name, labels[name] ?? '']), chunks });
  }

  write(dataFolder: string) {
    const ulid = `01${Array.from({ length: 24 }, () => randomInt(10)).join('')}`;
    const folder = join(dataFolder, ulid);
    mkdirSync(join(folder, 'chunks'), { recursive: true });
    writeFileSync(join(folder, 'chunks/000001'), this.chunks.view());
    writeFileSync(join(folder, 'index'), this.index());
    const meta = {
      ulid,
      version: 1,
      minTime: this.span.first,
      maxTime: this.span.last + 1,
      stats: { numSeries: this.series.length, numSamples: 1, numChunks: 1 },
      compaction: { level: 1, sources: [ulid] },
    };
    writeFileSync(join(folder, 'meta.json'), JSON.stringify(meta));
  }

  private index(): Uint8Array {
    const texts = new Set(['']);
    for (const { labels } of this.series) labels.forEach((text) => texts.add(text));
    const symbols = [...texts].sort();
    const numberOf = new Map(symbols.map((text, number) => [text, number]));
    const numbered = this.series.map(({ labels, chunks }) => ({
      labels: labels.map((text) => numberOf.get(text) ?? 0),
      chunks,
    }));
    numbered.sort((a, b) => compare(a.labels, b.labels));

    const symbolTable = symbols.reduce((table, text) => table.text(text), new Bytes().u32(symbols.length));
    const index = new Bytes().hex('BAAAD70002').section(symbolTable);
    const seriesAt = index.length;
    // By the numbers of a label's name and value. Key 0 lists all series.
    const postings = new Map<number, number[]>([[0, []]]);
    const entry = new Bytes();
    for (const { labels, chunks } of numbered) {
      const id = index.align(16).length / 16;
      postings.get(0)?.push(id);
      entry.clear().varint(labels.length / 2);
      for (let at = 0; at < labels.length; at += 2) {
        const [name = 0, value = 0] = [labels[at], labels[at + 1]];
        const key = name * symbols.length + value;
        if (!postings.get(key)?.push(id)) postings.set(key, [id]);
        entry.varint(name).varint(value);
      }
      entry.append(chunks);
      index.varint(entry.length).withChecksum(entry.view());
    }

    const postingsAt = index.length;
    const table = new Bytes().u32(postings.size);
    for (const [key, ids] of [...postings].sort(([a], [b]) => a - b)) {
      const [name = '', value = ''] = [symbols[Math.floor(key / symbols.length)], symbols[key % symbols.length]];
      table.varint(2).text(name).text(value).varint(index.length);
      index.section(ids.reduce((list, id) => list.u32(id), new Bytes().u32(ids.length)));
    }
    const labelsAt = index.length;
    const tableAt = index.section(new Bytes().u32(0)).length;
    const places = [5, seriesAt, postingsAt, labelsAt, postingsAt, tableAt];
    const contents = places.reduce((bytes, place) => bytes.u32(0).u32(place), new Bytes());
    return index.section(table).withChecksum(contents.view()).view();
  }
}

function compare(a: number[], b: number[]) {
  for (let at = 0; at < a.length; at++) if (a[at] !== b[at]) return (a[at] ?? 0) - (b[at] ?? -1);
  return a.length - b.length;
}
