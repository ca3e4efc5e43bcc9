// Backfills a fleet, and measures the CPU time that Prometheus needs to load each dashboard.
import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { parse, queried, readFiles } from '../checks/json';
import { Prometheus, rangeVariables, type TimeRange, type Values } from '../checks/prometheus';
import { folder } from '../files';
import { backfill } from './backfill';
import * as story from './story';

const {
  values: flags,
  positionals: [exporter],
} = parseArgs({
  allowPositionals: true,
  options: {
    nodes: { type: 'string', default: '1000' },
    days: { type: 'string', default: '7' },
    /** Serves the fleet until it is stopped, for drawing, and measures nothing. */
    serve: { type: 'boolean' },
  },
});
if (!exporter) throw new Error('usage: npm run measure -- EXPORTER [--nodes N] [--days N] [--serve]');

const dashboards = parse(readFiles(folder)).filter(({ uid }) => /fleet|reliability|workloads|job/.test(uid));
const used = new Set(JSON.stringify(dashboards).match(/amd_\w+/g));
const server = await backfill(exporter, {
  nodes: Number(flags.nodes),
  days: Number(flags.days),
  scrapeSeconds: 30,
  keeps: ({ __name__ = '' }) => used.has(__name__) || /_workload_|_health_/.test(__name__),
});
const prometheus = new Prometheus(`http://${server.address}`);

function cpuSeconds() {
  const [user, system] = readFileSync(`/proc/${server.pid}/stat`, 'utf8').split(' ').slice(13, 15);
  return (Number(user) + Number(system)) / 100;
}

async function measure(name: string, range: TimeRange, chosen: Values) {
  const dashboard = dashboards.find(({ uid }) => uid === `amd-exporter-${name}`);
  if (!dashboard) throw new Error(`there is no dashboard ${name}`);
  const start = cpuSeconds();
  const { values } = await prometheus.resolve(dashboard, { ...rangeVariables(range), ...chosen }, range.end);
  const costs = [{ title: 'the variables', seconds: cpuSeconds() - start }];
  for (const { title, targets = [] } of queried(dashboard)) {
    const before = cpuSeconds();
    for (const target of targets) await prometheus.run(target, values, range);
    costs.push({ title, seconds: cpuSeconds() - before });
  }
  const costliest = costs
    .sort((a, b) => b.seconds - a.seconds)
    .slice(0, 3)
    .map(({ title, seconds }) => `${title} ${seconds.toFixed(1)}`);
  const view = `${[name, ...Object.values(chosen)].join(' ').trim()}, ${(range.end - range.start) / story.hour} h`;
  console.log(`${view.padEnd(24)} ${(cpuSeconds() - start).toFixed(1).padStart(6)} s   ${costliest.join('; ')}`);
}

if (flags.serve) {
  console.log(`http://${server.address} has data until ${story.end}`);
} else {
  // The steps are Grafana's for a wide panel.
  for (const [seconds, step] of [
    [story.hour, 60],
    [7 * story.day, 900],
  ] as const) {
    const range = { start: story.end - seconds, end: story.end, step };
    for (const name of ['fleet', 'reliability', 'workloads', 'job']) await measure(name, range, {});
    await measure('job', range, { job_id: story.jobId(story.nodes.ordinary, { number: 29 }) });
  }
  const lastHour = { start: story.end - story.hour, end: story.end, step: 60 };
  console.log('Without the recording rules:');
  await measure('fleet', lastHour, { recorded: '' });
  process.exit();
}
