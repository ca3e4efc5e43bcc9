// The demos all have the same versions, so promtool runs the table of odd ones over made-up fleets.
import type { Dashboard } from './json';
import { promtool, queryOf } from './promtool';

interface Node {
  name: string;
  /** Each GPU's SMC firmware. */
  smc: number[];
  driver?: string;
  vbios?: string;
  model?: 'Instinct' | 'Radeon';
  job?: string;
  up?: number;
  /** promtool's values, a minute apart. */
  values?: string;
}

function history({ name, smc, driver = '6.1', vbios = 'v1', model = 'Instinct', job = 'a', up = 1, values }: Node) {
  return smc.flatMap((version, device) => {
    const gpu = `instance="${name}",job="${job}",device="${device}",pci_address="${device}"`;
    const identity = `product_name="${model}",pci_device_id="${model}",driver_version="${driver}",vbios_version="${vbios}"`;
    const firmware = `component="smc",version="0x${version}",amdsmi_version="00.${version}"`;
    return [
      { series: `amd_gpu_up{${gpu}}`, values: values ?? `${up}x10` },
      { series: `amd_gpu_info{${gpu},${identity}}`, values: values ?? '1x10' },
      { series: `amd_gpu_firmware_info{${gpu},${firmware}}`, values: values ?? '1x10' },
    ];
  });
}

const usual: Node[] = ['u', 'v'].map((name) => ({ name, smc: [1, 1] }));

type Row = [node: string, component: string, version: string, usual: string, gpus: number];

// prettier-ignore
const cases: { name: string; nodes: Node[]; rows: Row[]; chosen?: string }[] = [
  { name: 'all alike', nodes: usual, rows: [] },
  { name: 'one GPU', nodes: [{ name: 'n', smc: [2] }], rows: [] },
  { name: 'one node', nodes: [{ name: 'n', smc: [1, 1, 2] }], rows: [['n', 'smc', '00.2', '00.1', 1]] },
  { name: 'driver and VBIOS', nodes: [...usual, { name: 'n', smc: [1, 1], driver: '6.2', vbios: 'v2' }],
    rows: [['n', 'driver', '6.2', '6.1', 2], ['n', 'vbios', 'v2', 'v1', 2]] },
  { name: 'a driver without a version', nodes: [...usual, { name: 'n', smc: [1], driver: '' }],
    rows: [['n', 'driver', 'not reported', '6.1', 1]] },
  { name: 'a tie', nodes: [{ name: 'm', smc: [1, 1] }, { name: 'n', smc: [2, 2, 3] }],
    rows: [['m', 'smc', '00.1', 'tie', 2], ['n', 'smc', '00.2', 'tie', 2], ['n', 'smc', '00.3', 'tie', 1]] },
  { name: 'another model, from two makers', rows: [],
    nodes: [...usual, ...['m', 'n'].map((name): Node => ({ name, smc: [2], model: 'Radeon', driver: '5', vbios: name }))] },
  { name: 'only the odd node is chosen', chosen: 'n', nodes: [...usual, { name: 'm', smc: [3] }, { name: 'n', smc: [2] }],
    rows: [['n', 'smc', '00.2', '00.1', 1]] },
  { name: 'scraped and pushed', nodes: [...usual, ...['a', 'b'].map((job) => ({ name: 'n', smc: [2, 2, 2], job }))],
    rows: [['n', 'smc', '00.2', '00.1', 3]] },
  { name: 'a GPU that is down', nodes: [...usual, { name: 'n', smc: [2], driver: '', up: 0 }], rows: [] },
  { name: 'the pushed series from before an update lingers', rows: [],
    nodes: [...usual, { name: 'n', smc: [2], driver: '5', job: 'b', values: '1x8' }, { name: 'n', smc: [1], values: '_x9 1 1' }] },
];

export function checkVersions(dashboards: Dashboard[]): string[] {
  return promtool(
    ...cases.map(({ name, nodes, rows, chosen = '.*' }) => ({
      name,
      interval: '1m',
      input_series: nodes.flatMap(history),
      promql_expr_test: [
        {
          expr: queryOf(dashboards, 'fleet: Odd firmware or driver', 'A', { instance: chosen }),
          eval_time: '10m',
          exp_samples: rows.map(([node, component, version, common, value]) => ({
            labels: `{instance="${node}",product_name="Instinct",component="${component}",version="${version}",usual="${common}"}`,
            value,
          })),
        },
      ],
    })),
  );
}
