// A share must have no value if one of its parts is not measured, and must weigh each part by its size.
import type { Dashboard } from './json';
import { promtool, queryOf } from './promtool';

/** A partition has one XCC, and counts for one second in each minute. */
function counted(node: string, partition: number, counter: string, events: number) {
  const labels = `instance="${node}",device="0",pci_address="a",partition="${partition}",counter="${counter}"`;
  return [
    { series: `amd_gpu_pmc_events_total{${labels},xcc="${partition}",block_instance="0"}`, values: `0+${events}x10` },
    { series: `amd_gpu_pmc_seconds_total{${labels}}`, values: '0+1x10' },
  ];
}

const memory = (metric: string, address: string, bytes: number) => ({
  series: `amd_gpu_memory_${metric}_bytes{instance="mixed",pci_address="${address}",pool="vram"}`,
  values: `${bytes}x10`,
});

const history = [
  ...counted('hits', 0, 'TCC_HIT', 900),
  ...counted('misses', 0, 'TCC_MISS', 100),
  ...counted('idle', 0, 'TCC_HIT', 0),
  ...counted('idle', 0, 'TCC_MISS', 0),
  // 90 % and 10 % hit, which is 82 % of all requests.
  ...counted('uneven', 0, 'TCC_HIT', 810),
  ...counted('uneven', 0, 'TCC_MISS', 90),
  ...counted('uneven', 1, 'TCC_HIT', 10),
  ...counted('uneven', 1, 'TCC_MISS', 90),
  memory('used', 'a', 50),
  memory('size', 'a', 100),
  memory('size', 'b', 100),
];

const hitShares = ['L2 hits', 'L2 hits by XCC', 'L2 hits by channel'];
const requests = ['L2 requests by channel', 'L2 requests against the average channel'];

export function checkRatios(dashboards: Dashboard[]): string[] {
  const expect = (place: string, refId: string, instance: string, percent?: number) => ({
    expr: `round(100 * sum(${queryOf(dashboards, place, refId, { instance, pci_address: 'a' })}))`,
    eval_time: '10m',
    exp_samples: percent === undefined ? [] : [{ labels: '{}', value: percent }],
  });
  const cases = [
    ...[...hitShares, ...requests].flatMap((title) =>
      ['hits', 'misses'].map((node) => expect(`counters: ${title}`, 'A', node)),
    ),
    ...hitShares.map((title) => expect(`counters: ${title}`, 'A', 'idle')),
    expect('counters: L2 hits', 'A', 'uneven', 82),
    expect('counters: L2 hits by channel', 'A', 'uneven', 82),
    expect('counters: L2 hits by XCC', 'A', 'uneven', 90 + 10),
    expect('fleet: Nodes', 'F', 'mixed', 50),
  ];
  return promtool({ interval: '1m', input_series: history, promql_expr_test: cases });
}
