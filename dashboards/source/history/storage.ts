// Two blocks. The later stands for Prometheus's head, so that a query about now need not sift through every past job.
import { Block, type Labels } from './block';
import type { Sample } from './chunk';
import * as story from './story';

const headFrom = story.end - 3 * story.hour;

/** A series' samples in each block that has any. */
export type Stored = { block: Block; chunks: Uint8Array }[];

export class Storage {
  private readonly past = new Block();
  private readonly head = new Block();

  store(samples: Sample[]): Stored {
    const parts = [
      { block: this.past, own: samples.filter(([time]) => time < headFrom) },
      { block: this.head, own: samples.filter(([time]) => time >= headFrom) },
    ];
    return parts.filter(({ own }) => own.length > 0).map(({ block, own }) => ({ block, chunks: block.store(own) }));
  }

  write(dataFolder: string) {
    this.past.write(dataFolder);
    this.head.write(dataFolder);
  }
}

export function addSeries(labels: Labels, stored: Stored) {
  for (const { block, chunks } of stored) block.add(labels, chunks);
}
