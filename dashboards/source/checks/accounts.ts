// The demos' history is too short to begin before a range, so promtool runs the panels on accounts over a made-up one.
import { refId } from '../parts/panels';
import type { Dashboard } from './json';
import { promtool, queryOf } from './promtool';

interface Account {
  labels: string;
  /** promtool's values, a minute apart, given the gain in one minute. */
  values: (step: number) => string;
  watts: number;
  busy: number;
  share?: number;
}

function series({ labels, values, watts, busy, share = 1 }: Account) {
  const perSecond = { held_seconds: 1, charged_seconds: share, busy_seconds: busy, energy_joules: watts };
  return Object.entries(perSecond).map(([name, gain]) => ({
    series: `amd_gpu_workload_${name}_total{${labels}}`,
    values: values(60 * gain),
  }));
}

const gpu = (node: string, address: string) => `instance="${node}",device="0",pci_address="${address}",started="0"`;
const job = (id: number, user: string) => `kind="job",job_id="${id}",job_user="${user}"`;
const pod = (name: string) => `kind="pod",namespace="team",pod="${name}"`;
const throughout = (step: number) => `0+${step}x120`;

// The range is the second of two hours.
const accounts: Account[] = [
  // On two nodes. One is both scraped and pushed, and the other was not scraped at the range's start.
  { labels: `${gpu('n', 'a')},${job(1, 'ada')},job="scraped"`, values: throughout, watts: 500, busy: 0.75 },
  { labels: `${gpu('n', 'a')},${job(1, 'ada')},job="pushed"`, values: throughout, watts: 500, busy: 0.75 },
  {
    labels: `${gpu('m', 'a')},${job(1, 'ada')}`,
    values: (step) => `0+${step}x48 stale _x20 ${70 * step}+${step}x50`,
    watts: 100,
    busy: 0,
  },
  // Seen only after its six minutes.
  { labels: `${gpu('n', 'b')},${job(2, 'bob')}`, values: (step) => `_x90 ${6 * step}x4 stale`, watts: 300, busy: 0 },
  // It gains its user within the range.
  { labels: `${gpu('n', 'c')},${job(3, '')}`, values: (step) => `0+${step}x70 stale`, watts: 200, busy: 0.5 },
  {
    labels: `${gpu('n', 'c')},${job(3, 'bob')}`,
    values: (step) => `_x71 ${71 * step}+${step}x49`,
    watts: 200,
    busy: 0.5,
  },
  // It ended before the range.
  { labels: `${gpu('n', 'b')},${job(4, 'eve')}`, values: (step) => `0+${step}x30 stale`, watts: 300, busy: 0 },
  ...['x', 'y'].map((name) => ({
    labels: `${gpu('n', 'd')},${pod(name)}`,
    values: throughout,
    watts: 150,
    busy: 0.2,
    share: 0.5,
  })),
];

/** On a GPU without counters, a job holds half for the range's first 30 minutes. Afterwards another load runs there. */
const uncounted = [
  {
    series: `amd_gpu_workload_held_seconds_total{${gpu('apu', 'a')},${job(5, 'cy')}}`,
    values: '_x60 0+60x30 1800x4 stale',
  },
  {
    series: `amd_gpu_workload_charged_seconds_total{${gpu('apu', 'a')},${job(5, 'cy')}}`,
    values: '_x60 0+30x30 900x4 stale',
  },
  { series: `amd_gpu_workload_end_time_seconds{${gpu('apu', 'a')},${job(5, 'cy')}}`, values: '_x91 5400x4 stale' },
  { series: 'amd_gpu_power_watts{instance="apu",pci_address="a"}', values: '80x90 900x29' },
  { series: 'amd_gpu_busy_ratio{instance="apu",pci_address="a",block="gfx"}', values: '0.2x90 1x29' },
  // A counter wins over samples.
  { series: 'amd_gpu_power_watts{instance="n",pci_address="a"}', values: '1x120' },
  { series: 'amd_gpu_busy_ratio{instance="n",pci_address="a",block="gfx"}', values: '0x120' },
];

/** The panel, its variables, the label of its rows, and each query's rows in hundredths. */
const expected: [string, Record<string, string>, string, Record<string, number>[]][] = [
  [
    'Waste by user',
    {},
    'job_user',
    [
      { ada: 125, bob: 60, cy: 20 },
      { ada: 200, bob: 110, cy: 25 },
      { ada: 60, bob: 23, cy: 2 },
    ],
  ],
  ['Waste by namespace', {}, 'namespace', [{ team: 80 }, { team: 100 }, { team: 30 }]],
  ['Across nodes', { job_id: '1' }, 'instance', [{ n: 100, m: 100 }, { n: 75, m: 0 }, {}, { n: 50, m: 10 }]],
  ['Across nodes', { job_id: '5' }, 'instance', [{ apu: 25 }, { apu: 20 }, {}, { apu: 2 }]],
  ['Energy by workload', {}, 'workload', [{ 'job 1': 60, 'job 2': 3, 'job 3': 20, 'job 5': 2, x: 15, y: 15 }]],
];

export function checkAccounts(dashboards: Dashboard[]): string[] {
  const cases = expected.flatMap(([title, chosen, label, columns]) =>
    columns.map((rows, index) => ({
      expr: `round(100 * sum by (${label}) (${queryOf(dashboards, `workloads: ${title}`, refId(index), { ...chosen, __range: '1h' })}))`,
      eval_time: '2h',
      exp_samples: Object.entries(rows).map(([row, value]) => ({ labels: `{${label}="${row}"}`, value })),
    })),
  );
  return promtool({
    interval: '1m',
    input_series: [...accounts.flatMap(series), ...uncounted],
    promql_expr_test: cases,
  });
}
