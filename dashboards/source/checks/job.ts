// The demos have one card for each GPU, and one kind of outlier. This made-up job has the other cases.
import { promtool, unchosen } from './promtool';
import type { Dashboard } from './json';
import { interpolate } from './prometheus';

const constant = (series: string, value = 1) => ({ series, values: `${value}x10` });
const rising = (series: string, perSecond: number) => ({ series, values: `0+${60 * perSecond}x10` });

/** a has two cards, b and c share one, and the node of d and e has none. */
const gpus = [
  { node: 'n', address: 'a', cards: ['x', 'y'], gigahertz: 2, heat: 0 },
  { node: 'n', address: 'b', cards: ['z'], gigahertz: 2, heat: 0 },
  { node: 'n', address: 'c', cards: ['z'], gigahertz: 2, heat: 0.5 },
  { node: 'm', address: 'd', cards: [], gigahertz: 1.2, heat: 0.5 },
  { node: 'm', address: 'e', cards: [], gigahertz: 2, heat: 0 },
];

const history = [
  ...gpus.flatMap(({ node, address, cards, gigahertz, heat }, device) => {
    const gpu = `instance="${node}",device="${device}",pci_address="${address}"`;
    return [
      constant(`amd_gpu_up{${gpu}}`),
      constant(`amd_gpu_workload_info{${gpu},kind="job",job_id="1"}`),
      constant(`amd_gpu_clock_hertz{${gpu},block="gfx"}`, gigahertz * 1e9),
      rising(`amd_gpu_throttled_seconds_total{${gpu},reason="thermal"}`, heat),
      constant(`amd_gpu_throttle_active{${gpu},reason="node_power"}`, Number(node === 'm')),
      ...cards.map((nic) => constant(`amd_gpu_nic_info{${gpu},nic="${nic}"}`)),
    ];
  }),
  // Each is both scraped and pushed.
  ...Object.entries({ x: 100, y: 200, z: 1 }).flatMap(([nic, perSecond]) =>
    ['scraped', 'pushed'].map((job) =>
      rising(
        `amd_rdma_port_errors_total{instance="n",job="${job}",nic="${nic}",port="1",kind="ack_timeout"}`,
        perSecond,
      ),
    ),
  ),
];

/** An outlier's bits are 8 for its clock, 4 for heat, 2 for the node's power limit and 1 for retransmits. */
const expected = { Outlier: { a: 1, b: 0, c: 4, d: 14, e: 2 }, 'Retransmits/s': { a: 300, b: 1, c: 1 } };

/** Two groups of one namespace, and a node of one name in another cluster. */
const pods = [
  { cluster: 'east', address: 'a', group: 'llm', gigahertz: 2 },
  { cluster: 'east', address: 'b', group: 'llm', gigahertz: 2 },
  { cluster: 'east', address: 'c', group: 'llm', gigahertz: 1 },
  { cluster: 'east', address: 'd', group: 'small', gigahertz: 1 },
  { cluster: 'west', address: 'a', group: 'llm', gigahertz: 0.1 },
].flatMap(({ cluster, address, group, gigahertz }) => {
  const node = `cluster="${cluster}",instance="n"`;
  const [gpu, pod] = [`${node},device="0",pci_address="${address}"`, `namespace="ml",pod="on-${address}"`];
  return [
    constant(`amd_gpu_up{${gpu}}`),
    constant(`amd_gpu_workload_info{${gpu},kind="pod",${pod}}`),
    constant(`amd_workload_pod_info{${node},${pod},group="${group}"}`),
    constant(`amd_gpu_clock_hertz{${gpu},block="gfx"}`, gigahertz * 1e9),
  ];
});

export function checkJob(dashboards: Dashboard[]): string[] {
  const dashboard = dashboards.find(({ uid }) => uid === 'amd-exporter-job');
  const table = dashboard?.panels[0];
  if (!dashboard || !table) throw new Error('there is no dashboard on a job');
  const all = unchosen(dashboard);
  const expect = (column: string, values: Record<string, number>, chosen = {}) => {
    const field = table.fieldConfig?.overrides.find(({ properties }) =>
      properties.some(({ value }) => value === column),
    );
    const target = table.targets?.find(({ refId }) => field?.matcher.options === `Value #${refId}`);
    if (!target) throw new Error(`there is no column ${column}`);
    return {
      expr: `round(sum by (pci_address) (${interpolate(target.expr, { ...all, ...chosen })}))`,
      eval_time: '10m',
      exp_samples: Object.entries(values).map(([address, value]) => ({ labels: `{pci_address="${address}"}`, value })),
    };
  };
  const ofJob = Object.entries(expected).map(([column, values]) => expect(column, values));
  const ofGroups = [
    expect('Outlier', { a: 0, b: 0, c: 8, d: 0 }, { cluster: 'east' }),
    expect('Outlier', { d: 0 }, { cluster: 'east', group: 'small' }),
  ];
  return promtool(
    { interval: '1m', input_series: history, promql_expr_test: ofJob },
    { interval: '1m', input_series: pods, promql_expr_test: ofGroups },
  );
}
