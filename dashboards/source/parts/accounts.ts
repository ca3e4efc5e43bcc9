// What the accounts of docs/accounts.md gained in a window. increase() would miss all before a job's first scrape.
import { recently } from './queries';

/** These tell accounts apart. A job can gain its user, name and the like while it runs. */
const account =
  'instance, pci_address, partition, kind, namespace, pod, container, job_id, container_id, unit, program, pid, started';

const byAccount = (series: string) => `max by (${account}) (${series})`;
const highest = (series: string, window: string) => byAccount(`max_over_time(${series}[${window}])`);

/** The figures of each account that `scope` selects. */
export function accounts(scope: string, window = '$__range') {
  const gained = (name: string, more = '') => {
    const counter = `${name}{${scope}${more}}`;
    // The hour bridges a gap in the scrapes at the window's start.
    const before = byAccount(`max_over_time(${counter}[1h] offset ${window})`);
    return `(${highest(counter, window)} - ${before} or ${highest(counter, window)})`;
  };
  const held = `(${gained('amd_gpu_workload_held_seconds_total')} > 0)`;
  const charged = gained('amd_gpu_workload_charged_seconds_total');
  const joules = gained('amd_gpu_workload_energy_joules_total');
  const busy = gained('amd_gpu_workload_busy_seconds_total');
  // The newest of an account's series is the one that was held for longest.
  const newest = `topk by (${account}) (1, max_over_time(amd_gpu_workload_held_seconds_total{${scope}}[${window}]))`;
  return {
    held,
    busy,
    gpuHours: `${charged} / 3600`,
    idleGpuHours: `${charged} * clamp_min(1 - ${busy} / ${held}, 0) / 3600`,
    kilowattHours: `${joules} / 3.6e6`,
    watts: `${joules} / ${held}`,
    peakVram: highest(`amd_gpu_workload_memory_peak_bytes{${scope}, pool="vram"}`, window),
    /** Adds `job_user` and `device` to a figure. */
    labelled: (figure: string) =>
      `(${figure}) * on (${account}) group_left (job_user, device) group by (${account}, job_user, device) (${newest})`,
  };
}

/** The mean power that each running account was charged lately. */
export const runningWatts = (scope: string) =>
  `(${accounts(scope, recently).watts} unless ${byAccount(`amd_gpu_workload_end_time_seconds{${scope}}`)})`;
