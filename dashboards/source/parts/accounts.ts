// What the accounts of docs/accounts.md gained in a window. increase() would miss all before a job's first scrape.
import { byGpu, recently, sampleStep } from './queries';

/** These tell accounts apart. A job can gain its user, name and the like while it runs. */
const account =
  'instance, pci_address, partition, kind, namespace, pod, container, job_id, container_id, unit, program, pid, started';

const byAccount = (series: string) => `max by (${account}) (${series})`;
const highest = (series: string, window: string) => byAccount(`max_over_time(${series}[${window}])`);

/** The mean of a GPU's reading while each account ran. It stands in for a counter that the GPU lacks. */
function sampled(nodes: string, scope: string, reading: string, range: string) {
  const running = `amd_gpu_workload_held_seconds_total{${scope}} unless amd_gpu_workload_end_time_seconds{${scope}}`;
  const value = byGpu('max', `${reading} or 0 * (amd_gpu_suspended{${nodes}} == 1)`);
  return `avg_over_time((group by (${account}) (${running}) * on (instance, pci_address) group_left () ${value})[${range}])`;
}

/** The figures of each account that `owners` selects on the nodes. */
export function accounts(nodes: string, owners: string, window = '$__range', step = sampleStep) {
  const scope = `${nodes}, ${owners}`;
  const mean = (reading: string) => sampled(nodes, scope, reading, `${window}:${step}`);
  const gained = (name: string) => {
    const counter = `${name}{${scope}}`;
    // The hour bridges a gap in the scrapes at the window's start.
    const before = byAccount(`max_over_time(${counter}[1h] offset ${window})`);
    return `(${highest(counter, window)} - ${before} or ${highest(counter, window)})`;
  };
  const held = `(${gained('amd_gpu_workload_held_seconds_total')} > 0)`;
  const charged = gained('amd_gpu_workload_charged_seconds_total');
  const joules = `(${gained('amd_gpu_workload_energy_joules_total')} or ${charged} * ${mean(`amd_gpu_power_watts{${nodes}}`)})`;
  // As in the counter, a bystander has no busy time.
  const sampledBusy = `${held} * (${charged} > bool 0) * ${mean(`amd_gpu_busy_ratio{${nodes}, block="gfx"}`)}`;
  const busy = `(${gained('amd_gpu_workload_busy_seconds_total')} or ${sampledBusy})`;
  // The newest of an account's series is the one that was held for longest.
  const newest = `topk by (${account}) (1, max_over_time(amd_gpu_workload_held_seconds_total{${scope}}[${window}]))`;
  return {
    held,
    busy,
    gpuHours: `${charged} / 3600`,
    idleGpuHours: `${charged} * clamp_min(1 - ${busy} / ${held}, 0) / 3600`,
    kilowattHours: `${joules} / 3.6e6`,
    watts: `${joules} / ${held}`,
    peak: (pool: string) => highest(`amd_gpu_workload_memory_peak_bytes{${scope}, pool="${pool}"}`, window),
    /** Adds `job_user` and `device` to a figure. */
    labelled: (figure: string) =>
      `(${figure}) * on (${account}) group_left (job_user, device) group by (${account}, job_user, device) (${newest})`,
  };
}

/** The mean power that each running account was charged lately. */
export const runningWatts = (nodes: string, owners: string) =>
  `(${accounts(nodes, owners, recently, '15s').watts} unless ${byAccount(`amd_gpu_workload_end_time_seconds{${nodes}, ${owners}}`)})`;
