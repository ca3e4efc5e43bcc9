// promtool's verdict on the documented queries on workloads, across a renumbering.
import { documentedQueries } from './pages';
import { promtool } from './promtool';

/** A job's GPU, from minute `from` for an hour, with a sample every 15 seconds. */
function hour(from: number, labels: Record<string, string>, watts: number, busy: number) {
  const { instance, device, pci_address, job_id } = labels;
  const gpu = `instance="${instance}",device="${device}",pci_address="${pci_address}"`;
  const values = (start: number, step: number) => `${from > 0 ? `_x${from * 4} ` : ''}${start}+${step}x239 stale`;
  return [
    { series: `amd_gpu_workload_info{${gpu},kind="job",job_id="${job_id}"}`, values: values(1, 0) },
    {
      series: `amd_gpu_workload_energy_joules_total{${gpu},kind="job",job_id="${job_id}",started="${from * 60}"}`,
      values: values(0, watts * 15),
    },
    { series: `amd_gpu_busy_seconds_total{${gpu},block="gfx"}`, values: values(0, busy * 15) },
  ];
}

// After an hour the GPU at a is gone, and those at b and c each move down a number.
const history = [
  hour(0, { instance: 'n', device: '0', pci_address: 'a', job_id: 'lost' }, 700, 1),
  hour(0, { instance: 'n', device: '1', pci_address: 'b', job_id: 'idle' }, 100, 0),
  hour(0, { instance: 'n', device: '2', pci_address: 'c', job_id: 'busy' }, 500, 1),
  hour(60, { instance: 'n', device: '0', pci_address: 'b', job_id: 'idle' }, 100, 0),
  hour(60, { instance: 'n', device: '1', pci_address: 'c', job_id: 'busy' }, 500, 1),
  hour(0, { instance: 'other', device: '0', pci_address: 'a', job_id: 'elsewhere' }, 300, 1),
].flat();

export function checkDocumented(): string[] {
  const titled = (title: string) => {
    const found = documentedQueries().find(({ query }) => query.startsWith(`# ${title}`));
    if (!found) throw new Error(`docs/ has no query "${title}"`);
    return found.query;
  };
  const byJob = (expr: string, eval_time: string, values: Record<string, number>) => ({
    expr,
    eval_time,
    exp_samples: Object.entries(values).map(([job, value]) => ({ labels: `{job_id="${job}"}`, value })),
  });
  const cases = [
    // In tenths of a kWh.
    byJob(`round(10 * (${titled('Energy by job')}))`, '2h', { lost: 7, idle: 2, busy: 10, elsewhere: 3 }),
    byJob(`count by (job_id) (${titled('Allocated but idle')})`, '70m', { idle: 1 }),
  ];

  return promtool({ interval: '15s', input_series: history, promql_expr_test: cases });
}
