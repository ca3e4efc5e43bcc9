// What the accounts of docs/accounts.md gained in a window. increase() would miss all before a job's first scrape.
import { CustomVariableBuilder, VariableHide } from '@grafana/grafana-foundation-sdk/dashboard';
import { byGpu, recently, sampleStep } from './queries';
import { switched } from './recorded';

/** These tell accounts apart. A job can gain its user, name and the like while it runs. */
const identity =
  'instance, pci_address, partition, namespace, pod, container, job_id, container_id, unit, program, pid, started';

/** It stands for those labels in the queries, which would otherwise repeat them many times. */
export const accountVariable = new CustomVariableBuilder('account')
  .hide(VariableHide.HideVariable)
  .values(identity.replaceAll(',', '\\,'))
  .current({ text: identity, value: identity });

const byAccount = (series: string) => `max by ($account) (${series})`;
const join = (left: string, operator: string, right: string) =>
  `(${left} ${operator} on ($account) group_left () ${right})`;

interface Window {
  duration: string;
  seconds: string;
  /** Between the samples of an estimate. */
  step: string;
}

const timeRange = { duration: '$__range', seconds: '$__range_s', step: sampleStep };

/** The figures of each account that `owners` selects on the nodes. Each has the labels of the account's newest series. */
export function accounts(nodes: string, owners: string, window: Window = timeRange) {
  const scope = `${nodes}, ${owners}`;

  /** The rules keep an account's last figures, so only those of running accounts need the exporter's series. */
  function latest(figure: string, more = '') {
    const name = `amd_gpu_workload_${figure}`;
    const ended = `max_over_time({__name__=~"(account:)?${name}(:last)?", ${switched(scope)}${more}}[${window.duration}])`;
    return `topk by ($account) (1, ${ended} or max_over_time(${name}{${scope}${more}}[5m]))`;
  }

  /** Without a sample just before the window, this is all since the account was opened. */
  function rise(figure: string) {
    const before = byAccount(`max_over_time(amd_gpu_workload_${figure}{${nodes}}[10m] offset ${window.duration})`);
    return `(${join(latest(figure), '-', before)} or ${latest(figure)})`;
  }

  /** The mean of a GPU's reading while each account ran. It stands in for a counter that the GPU lacks. */
  function sampled(metric: string, more = '') {
    const gpus = switched(nodes);
    const running = `amd_gpu_workload_held_seconds_total{${gpus}} unless amd_gpu_workload_end_time_seconds{${gpus}}`;
    const reading = byGpu('max', `${metric}{${gpus}${more}} or 0 * (amd_gpu_suspended{${gpus}} == 1)`);
    const samples = `(group by ($account) (${running}) * on (instance, pci_address) group_left () ${reading})`;
    return byAccount(
      `avg_over_time(account:${metric}:uncounted{${gpus}}[${window.duration}]) or avg_over_time(${samples}[${window.duration}:${window.step}])`,
    );
  }

  const held = `(${rise('held_seconds_total')} > 0)`;
  const charged = rise('charged_seconds_total');
  const joules = `(${rise('energy_joules_total')} or on ($account) ${join(charged, '*', sampled('amd_gpu_power_watts'))})`;
  const busyShare = `(${join(rise('busy_seconds_total'), '/', held)} or on ($account) ${sampled('amd_gpu_busy_ratio', ', block="gfx"')})`;

  // After a gap at the window's start, a rise covers more time than the window has. Only the window's share counts.
  const ended = byAccount(`max_over_time(amd_gpu_workload_end_time_seconds{${nodes}}[${window.duration}])`);
  const secondsSinceEnd = `(time() - ${ended} or 0 * ${byAccount(latest('held_seconds_total'))})`;
  const share = `clamp((${window.seconds} - ${secondsSinceEnd}) / on ($account) ${held}, 0, 1)`;
  const inWindow = (figure: string) => join(figure, '*', `(${share} > 0)`);

  return {
    gpuHours: `${inWindow(charged)} / 3600`,
    idleGpuHours: `${inWindow(join(charged, '*', `clamp_min(1 - ${busyShare}, 0)`))} / 3600`,
    kilowattHours: `${inWindow(joules)} / 3.6e6`,
    /** With `busySeconds`, it gives a mean over several accounts. */
    heldSeconds: held,
    busySeconds: join(held, '*', busyShare),
    watts: join(joules, '/', held),
    peak: (pool: string) =>
      `max by ($account, job_user, pci_address, device) (${latest('memory_peak_bytes', `, pool="${pool}"`)})`,
  };
}

/** The mean power that each running account was charged lately. */
export function runningWatts(nodes: string, owners: string) {
  const { watts } = accounts(nodes, owners, { duration: recently, seconds: '300', step: '15s' });
  return `(${watts} unless on ($account) amd_gpu_workload_end_time_seconds{${nodes}})`;
}
