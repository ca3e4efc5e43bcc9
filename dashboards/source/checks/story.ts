// A month of 128 nodes with a known story. The dashboards must find each part of it, and agree with `report`.
import { execFileSync } from 'node:child_process';
import { backfill } from '../history/backfill';
import * as story from '../history/story';
import { daysAgo, hour, lemon, nodeName, nodes, type Span } from '../history/story';
import { findPanel, place, type Dashboard } from './json';
import { Prometheus, rangeVariables, type Values } from './prometheus';

const fleetSize = 128;
const month = { from: daysAgo(30), to: story.end };
const week = { from: daysAgo(7), to: story.end };
/** It begins in the blackout, and within the long job. */
const afterGap = { from: story.blackout.from + 5 * hour, to: story.blackout.to + 5 * hour };
const noRules = { recorded: '' };

type Rows = Record<string, number>;

class Reader {
  readonly problems: string[] = [];

  constructor(
    private readonly prometheus: Prometheus,
    private readonly dashboards: Dashboard[],
  ) {}

  /** Each query's last values, by the values of `labels`. */
  async read(where: string, span: Span, labels: string[], chosen: Values = {}): Promise<Rows[]> {
    const { dashboard, panel } = findPanel(this.dashboards, where);
    const range = { start: span.from, end: span.to, step: Math.max(60, (span.to - span.from) / 720) };
    const { values } = await this.prometheus.resolve(dashboard, { ...rangeVariables(range), ...chosen }, span.to);
    if (values.recorded === '' && !('recorded' in chosen) && !story.within(story.blackout, span.to))
      this.problems.push(`${where} does not use the rules`);
    const answers = await Promise.all(
      (panel.targets ?? []).map((target) => this.prometheus.run(target, values, range)),
    );
    return answers.map((answer) =>
      Object.fromEntries(
        answer.map(({ metric, values }) => [
          labels.map((label) => metric[label]).join(' '),
          Number(values.at(-1)?.[1]),
        ]),
      ),
    );
  }

  compare(what: string, found: Rows[], expected: Rows[], tolerance = 1e-9) {
    const isNear = (a = NaN, b = NaN) => Math.abs(a - b) <= tolerance * Math.abs(b) + 1e-9;
    for (const [index, rows] of expected.entries()) {
      const own = found[index] ?? {};
      if (![...Object.keys(rows), ...Object.keys(own)].every((row) => isNear(own[row], rows[row])))
        this.problems.push(`${what}, query ${index + 1}: ${JSON.stringify(own)}, not ${JSON.stringify(rows)}`);
    }
  }

  async expect(where: string, span: Span, labels: string[], expected: Rows[], chosen: Values = {}, tolerance?: number) {
    this.compare(
      `${where} ${JSON.stringify(chosen)}`,
      await this.read(where, span, labels, chosen),
      expected,
      tolerance,
    );
  }
}

const endedByFaults = Object.values(nodes).flatMap((node) =>
  story.jobsOf(node).flatMap((job) => (job.endedBy ? [{ ...job, node, id: story.jobId(node, job) }] : [])),
);
const slowJob = story.jobId(
  nodes.unlucky,
  story.jobsOf(nodes.unlucky).find(({ from }) => from === story.straggler.from) ?? { number: NaN },
);

async function checkReview(reader: Reader) {
  const figure = (title: string, span: Span, value: number, tolerance?: number) =>
    reader.expect(`reliability: ${title}`, span, [], [{ '': value }], {}, tolerance);
  const [first, second, neglected, unlucky] = [0, 1, 2, 3].map(nodeName) as [string, string, string, string];
  const nodeDays = (fleetSize * (30 * 24 - 10) - 3) / 24;

  await figure('Unfit now', month, 1);
  await figure('Silent nodes', { from: daysAgo(25), to: story.crash.from + 2 * hour }, 1);
  await figure('Hardware failures', month, 5);
  await figure('Hardware failures', week, 2);
  await figure('Hardware failures', { from: daysAgo(16), to: daysAgo(9) }, 0);
  await figure('Per 1,000 node-days', month, 5000 / nodeDays, 0.005);
  await figure('GPU-hours lost', month, 32);
  await figure('GPU-hours lost', { from: daysAgo(6, 14), to: story.end }, 16);
  await figure('Jobs ended by faults', month, 5);
  await reader.expect(
    'reliability: Unfit GPUs',
    month,
    ['instance', 'serial', 'check', 'action'],
    [{ [`${second} LEMON ecc_uncorrectable replace`]: 1000 * daysAgo(1, 10) }],
  );
  await reader.expect(
    'reliability: Nodes that fail most',
    month,
    ['instance'],
    [
      { [first]: 2, [second]: 2, [unlucky]: 1 },
      { [first]: 12, [second]: 20 },
    ],
  );
  await reader.expect(
    'reliability: Cards that fail most',
    month,
    ['serial', 'instance'],
    [{ [`${lemon.serial} ${second}`]: 4 }, { [`${lemon.serial} `]: 2 }, { [`${lemon.serial} `]: 32 }],
  );
  const faults = endedByFaults.map(({ id, endedBy, to }) => [`${id} ${String(endedBy)}`, 1000 * to] as const);
  await reader.expect('reliability: Jobs that faults ended', month, ['job_id', 'event'], [Object.fromEntries(faults)]);
  const odd = ['instance', 'component', 'version', 'usual'];
  await reader.expect('reliability: Odd settings', month, odd, [
    { [`${neglected} power cap 550 W 750 W`]: 8, [`${neglected} numa_balancing 1 0`]: 1 },
  ]);
  const { before, after } = story.upgrade;
  await reader.expect('reliability: Odd firmware or driver', month, odd, [
    { [`${neglected} driver ${before} ${after}`]: 8 },
  ]);
  await reader.expect('reliability: GPUs by driver', week, ['driver_version'], [{ [before]: 8, [after]: 1016 }]);
  await reader.expect(
    'fleet: Events',
    month,
    ['instance', 'event'],
    [{ [`${first} ecc_uncorrectable`]: 2, [`${second} ecc_uncorrectable`]: 2, [`${unlucky} node_down`]: 1 }],
  );
}

/** Idle GPU-hours, GPU-hours and kWh by user. */
function trueWaste(span: Span): Rows[] {
  const totals: [Rows, Rows, Rows] = [{}, {}, {}];
  for (let node = 0; node < fleetSize; node++) {
    for (const job of story.jobsOf(Math.min(node, nodes.ordinary)).filter((job) => story.overlap(job, span) > 0)) {
      const gpuHours = (story.gpusInNode * story.overlap(job, span)) / hour;
      const rates = [1 - job.busy, 1, job.watts / 1000];
      totals.forEach((rows, index) => (rows[job.user] = (rows[job.user] ?? 0) + gpuHours * (rates[index] ?? NaN)));
    }
  }
  return totals;
}

async function checkWaste(reader: Reader, report: (span: Span, flags: string[]) => string) {
  for (const [span, chosen] of [
    [month, {}],
    [afterGap, {}],
    [afterGap, noRules],
  ] as const)
    await reader.expect('workloads: Waste by user', span, ['job_user'], trueWaste(span), chosen, 1e-4);
  // A range that ends in the blackout has each job up to its last scrape, and no rule has kept those figures.
  const intoGap = { from: story.blackout.from - 2 * hour, to: story.blackout.from + hour };
  const untilLastScrape = trueWaste({ ...intoGap, to: story.blackout.from - 60 });
  await reader.expect('workloads: Waste by user', intoGap, ['job_user'], untilLastScrape, {}, 1e-4);
  const longJob = { job_id: story.jobId(nodes.longJob, { number: 0 }) };
  const ofLongJob = [40, 80, 32].map((value) => ({ [longJob.job_id]: value }));
  await reader.expect('workloads: Waste by job or pod', afterGap, ['job_id'], ofLongJob, longJob);

  const { totals } = JSON.parse(report(afterGap, ['--by', 'user', '--json'])) as {
    totals: (Rows & { name: string })[];
  };
  const billed = ['idle_gpu_hours', 'gpu_hours', 'kwh'].map((key) =>
    Object.fromEntries(totals.map((total) => [total.name, total[key] ?? NaN])),
  );
  reader.compare('report --by user', billed, trueWaste(afterGap), 1e-4);
}

async function checkJobs(reader: Reader, report: (span: Span, flags: string[]) => string) {
  const outliers = Object.fromEntries(
    Array.from({ length: story.gpusInNode }, (_, gpu) => [gpu, gpu === story.straggler.gpu ? 12 : 0]),
  );
  await reader.expect('job: GPUs, the outlier first', week, ['device'], [outliers], { job_id: slowJob });
  const killed = endedByFaults.find(({ to }) => to > week.from);
  const crashed = endedByFaults.find(({ endedBy }) => endedBy === 'node_down');
  for (const [id = '', words] of [
    [slowJob, /GPU 5 .* of node003 was slowest, with a clock 31 % below .* cause is heat/],
    [killed?.id, /probably died of ecc_uncorrectable on .*GPU 3.*hardware's fault/],
    [crashed?.id, /probably died of node_down on node003/],
  ] as const) {
    const text = report(month, ['--job', id]);
    if (!words.test(text)) reader.problems.push(`report --job ${id} lacks ${String(words)}:\n${text}`);
  }
}

/** Each graph must show the same from the rules as from the exporter's series. */
async function checkRules(reader: Reader, dashboards: Dashboard[]) {
  const span = { from: story.straggler.from + hour, to: story.straggler.from + 2 * hour };
  const labels = ['instance', 'device', 'reason', 'severity', 'workload'];
  for (const dashboard of dashboards) {
    for (const { type, title, targets = [] } of dashboard.panels) {
      if (type !== 'timeseries' || !targets.some(({ expr }) => expr.includes('$recorded'))) continue;
      const where = place(dashboard, title);
      const chosen = { instance: nodeName(nodes.unlucky) };
      // Which of several equal GPUs a graph draws is chance.
      const values = (found: Rows[]) => found.map((rows) => Object.fromEntries(Object.values(rows).sort().entries()));
      const recorded = await reader.read(where, span, labels, chosen);
      const raw = await reader.read(where, span, labels, { ...chosen, ...noRules });
      if (raw.some((rows) => Object.keys(rows).length === 0)) reader.problems.push(`${where} is empty`);
      reader.compare(`${where} from the rules`, values(recorded), values(raw));
    }
  }
}

export async function checkStory(dashboards: Dashboard[], exporter: string): Promise<string[]> {
  const used = new Set(JSON.stringify(dashboards).match(/amd_\w+/g))
    .add('amd_gpu_workload_events_total')
    .add('amd_gpu_workload_throttled_seconds_total');
  const server = await backfill(exporter, {
    nodes: fleetSize,
    days: 30,
    scrapeSeconds: 60,
    // One of each part is enough.
    keeps: ({ __name__ = '', xcc = '0', block_instance = '0', aid = '0', link = '1' }) =>
      used.has(__name__) &&
      !/_cpu_|_engine_/.test(__name__) &&
      [xcc, block_instance, aid].every((part) => part === '0') &&
      link === '1',
  });
  const url = `http://${server.address}`;
  const reader = new Reader(new Prometheus(url), dashboards);
  const report = ({ from, to }: Span, flags: string[]) => {
    const [start = '', end = ''] = [from, to].map((time) => new Date(1000 * time).toISOString().replace('.000', ''));
    return execFileSync(exporter, ['report', '--prometheus', url, '--from', start, '--to', end, ...flags], {
      encoding: 'utf8',
    });
  };
  await checkReview(reader);
  await checkWaste(reader, report);
  await checkJobs(reader, report);
  await checkRules(reader, dashboards);
  server.stop();
  return reader.problems;
}
