// Fills a Prometheus with the story, and with what the recording rules would have made of it.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Prometheus } from '../checks/prometheus';
import { scratchFolder, serve, type Server } from '../checks/servers';
import type { Labels } from './block';
import type { Sample } from './chunk';
import { StoryNode, type Scrapes, type Served } from './node';
import { addSeries, Storage, type Stored } from './storage';
import * as story from './story';

export interface Fleet {
  nodes: number;
  days: number;
  scrapeSeconds: number;
  /** Which of the demo's series each node has. */
  keeps: (labels: Labels) => boolean;
}

const rulesFile = fileURLToPath(new URL('../../../alerts/rules.yml', import.meta.url));
const ruleSeconds = 120;
const daysInQuery = 5;

async function demoPage(exporter: string): Promise<Served[]> {
  const demo = await serve(exporter, ['--demo'], 'listening');
  const fetchPage = async () => (await fetch(`http://${demo.address}/metrics`)).text();
  // The demo's first faults take a moment.
  let text = await fetchPage();
  for (let tries = 0; tries < 100 && !text.includes('amd_gpu_workload_recent_events{'); tries++) {
    await new Promise((resolve) => setTimeout(resolve, 200));
    text = await fetchPage();
  }
  demo.stop();
  return [...text.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, __name__ = '', labels = '', value]) => ({
    labels: {
      __name__,
      ...Object.fromEntries([...labels.matchAll(/(\w+)="([^"]*)"/g)].map(([, name = '', text = '']) => [name, text])),
    },
    value: Number(value),
  }));
}

function serveFolder(folder: string, rules: string[] = []): Promise<Server> {
  const config = join(folder, 'prometheus.json');
  writeFileSync(config, JSON.stringify({ rule_files: rules }));
  const flags = [`--config.file=${config}`, `--storage.tsdb.path=${folder}`, '--storage.tsdb.retention.time=1y'];
  return serve('prometheus', flags, 'Server is ready');
}

/** The dashboards' rules. Each has the rules that it reads written into it, so that one pass gives all. */
async function dashboardRules(prometheus: Prometheus) {
  const all = (await prometheus.ruleGroups()).flatMap(({ name, rules }) =>
    rules.map((rule) => ({ ...rule, group: name })),
  );
  const expand = (query: string): string =>
    query.replace(/\b\w+:amd_\w+:\w+/g, (name) => `(${expand(all.find((rule) => rule.name === name)?.query ?? '')})`);
  return all
    .filter(({ group }) => group.includes('dashboard'))
    .map(({ name, query }) => ({ name, query: expand(query) }));
}

/** A rule's series, with the samples of the times at which Prometheus ran. */
async function record(prometheus: Prometheus, query: string, from: number) {
  const found = new Map<string, { labels: Labels; samples: Sample[] }>();
  for (let start = from; start <= story.end; start += daysInQuery * story.day) {
    const end = Math.min(start + daysInQuery * story.day - ruleSeconds, story.end);
    for (const { metric, values } of await prometheus.range(query, { start, end, step: ruleSeconds })) {
      const series = found.get(JSON.stringify(metric)) ?? { labels: metric, samples: [] };
      found.set(JSON.stringify(metric), series);
      for (const [time, value] of values)
        if (!story.within(story.blackout, time)) series.samples.push([time, Number(value)]);
    }
  }
  return [...found.values()].map(({ labels, samples }) => ({ labels, samples: withStaleMarkers(samples) }));
}

function withStaleMarkers(samples: Sample[]): Sample[] {
  const marked: Sample[] = [];
  for (const [index, sample] of samples.entries()) {
    marked.push(sample);
    const next = sample[0] + ruleSeconds;
    const hasEnded = samples[index + 1]?.[0] !== next && next <= story.end && !story.within(story.blackout, next);
    if (hasEnded) marked.push([next, NaN]);
  }
  return marked;
}

/** Adds a series of the ordinary node to each later node too. */
function addToFleet(nodes: number, labels: Labels, stored: Stored) {
  const { ordinary } = story.nodes;
  const name = story.nodeName(ordinary);
  addSeries(labels, stored);
  if (labels.instance !== name) return;
  for (let node = ordinary + 1; node < nodes; node++) {
    const copy = { ...labels };
    for (const label of ['instance', 'serial', 'uuid'])
      copy[label] = labels[label]?.replace(name, story.nodeName(node)) ?? '';
    if (labels.job_id) copy.job_id = story.jobId(node, { number: Number(labels.job_id) % 1000 });
    addSeries(copy, stored);
  }
}

/** The rules run on one node of each kind, and only the results are copied. */
export async function backfill(exporter: string, { nodes, days, scrapeSeconds, keeps }: Fleet): Promise<Server> {
  const page = (await demoPage(exporter)).filter(({ labels }) => keeps(labels));
  const scrapes: Scrapes = { from: story.daysAgo(days), everySeconds: scrapeSeconds };
  const [kinds, fleet] = [new Storage(), new Storage()];
  const known = new Map<string, { inKinds: Stored; inFleet: Stored }>();
  const storeTwice = (samples: Sample[]) => ({ inKinds: kinds.store(samples), inFleet: fleet.store(samples) });
  for (const number of Object.values(story.nodes)) {
    for (const { labels, key, samples } of new StoryNode(number, page, scrapes).allSeries()) {
      const stored = known.get(key) ?? storeTwice(samples());
      known.set(key, stored);
      addSeries(labels, stored.inKinds);
      addToFleet(nodes, labels, stored.inFleet);
    }
  }

  const kindsFolder = scratchFolder();
  kinds.write(kindsFolder);
  const recorder = await serveFolder(kindsFolder, [rulesFile]);
  const prometheus = new Prometheus(`http://${recorder.address}`);
  for (const { name, query } of await dashboardRules(prometheus)) {
    for (const { labels, samples } of await record(prometheus, query, scrapes.from)) {
      addToFleet(nodes, { ...labels, __name__: name, recorded: 'yes' }, fleet.store(samples));
    }
  }
  recorder.stop();

  const folder = scratchFolder();
  fleet.write(folder);
  return serveFolder(folder);
}
