// Memory must be what the status page shows: VRAM, with GTT only on a Ryzen APU.
import { apuDeviceIds, apuTargets } from '../parts/memory';
import type { Dashboard } from './json';
import { readFromRoot } from './pages';
import { promtool, queryOf } from './promtool';

const hex = (id: number) => `0x${id.toString(16).padStart(4, '0')}`;

/** Compares the dashboards' patterns with the exporter's table of chips. */
function chipProblems(): string[] {
  const table = /const CHIPS.*?\n\];/s.exec(readFromRoot('src/model/chip.rs'))?.[0] ?? '';
  const ids = new Set<string>();
  const problems = [];
  for (const row of table.split('Chip {').slice(1)) {
    const isApu = row.includes('..APU');
    for (const [, first, last] of isApu ? row.matchAll(/(0x\w+)\.\.=(0x\w+)/g) : []) {
      for (let id = Number(first); id <= Number(last); id++) ids.add(hex(id));
    }
    for (const target of row.match(/gfx\w+/g) ?? []) {
      if (new RegExp(`^${apuTargets}$`).test(target) !== isApu) problems.push(target);
    }
  }
  const pattern = new RegExp(`^${apuDeviceIds}$`);
  const everyId = Array.from({ length: 0x10000 }, (_, id) => hex(id));
  problems.push(...everyId.filter((id) => pattern.test(id) !== ids.has(id)));
  return problems.map((chip) => `parts/memory.ts and src/model/chip.rs disagree on whether ${chip} is an APU`);
}

/** Each is a node. Its GPU and its one job use 1 GiB of VRAM and 60 of GTT, of 2 and 120. */
const chips = {
  halo: { identity: 'pci_device_id="0x1586"', gibibytes: 61 },
  newApu: { identity: 'pci_device_id="0x1999",gfx_target="gfx1153"', gibibytes: 61 },
  radeon: { identity: 'pci_device_id="0x744c",gfx_target="gfx1100"', gibibytes: 1 },
  mi300a: { identity: 'pci_device_id="0x74a0",gfx_target="gfx942"', gibibytes: 1 },
};

const history = Object.entries(chips).flatMap(([node, { identity }]) => {
  const gpu = `instance="${node}",device="0",pci_address="a"`;
  const job = `${gpu},kind="job",job_id="1"`;
  const constant = (series: string, value = 1) => ({ series, values: `${value}x10` });
  return [
    constant(`amd_gpu_up{${gpu}}`),
    constant(`amd_gpu_info{${gpu},${identity}}`),
    constant(`amd_gpu_busy_ratio{${gpu},block="gfx"}`),
    constant(`amd_gpu_workload_info{${job}}`),
    ...['held', 'charged'].map((name) => constant(`amd_gpu_workload_${name}_seconds_total{${job},started="0"}`)),
    ...Object.entries({ vram: 2 ** 30, gtt: 60 * 2 ** 30 }).flatMap(([pool, bytes]) => [
      constant(`amd_gpu_memory_used_bytes{${gpu},pool="${pool}"}`, bytes),
      constant(`amd_gpu_memory_size_bytes{${gpu},pool="${pool}"}`, 2 * bytes),
      constant(`amd_gpu_workload_memory_bytes{${job},pool="${pool}"}`, bytes),
      constant(`amd_gpu_workload_memory_peak_bytes{${job},started="0",pool="${pool}"}`, bytes),
    ]),
  ];
});

/** The panel, its query, and how many times the memory in use it shows. */
const inBytes = [
  ['gpu: Memory used', 'A', 1],
  ['gpu: Memory', 'A', 1],
  ['gpu: Memory', 'B', 2],
  ['gpu: Workloads', 'B', 1],
  ['node: Each GPU', 'E', 1],
  ['job: Memory in use', 'A', 1],
  ['workloads: Memory by workload', 'A', 1],
  ['workloads: Allocations', 'B', 1],
  ['workloads: Across nodes', 'C', 1],
] as const;

export function checkMemory(dashboards: Dashboard[]): string[] {
  const cases = Object.entries(chips).flatMap(([instance, { gibibytes }]) =>
    inBytes.map(([place, refId, times]) => ({
      expr: `sum(${queryOf(dashboards, place, refId, { instance, pci_address: 'a', __range: '1h' })}) / 2^30`,
      eval_time: '10m',
      exp_samples: [{ labels: '{}', value: times * gibibytes }],
    })),
  );
  return [...chipProblems(), ...promtool({ interval: '1m', input_series: history, promql_expr_test: cases })];
}
