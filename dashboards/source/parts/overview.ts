// The panels that say whether anything is missing, broken, hot, throttled or wasted, for any set of GPUs.
import { link, ofRow } from './links';
import { alarm, colours, stat } from './panels';
import * as q from './queries';
import { nodeColumn, sortedBy, table, words, type LabelColumn } from './tables';

// An empty stat takes the first colour, which must be neither good nor bad news.
export const throttleColours = colours('text', [0, 'green'], [q.throttledFrom, 'orange']);
export const headroomColours = colours('text', [-273, 'red'], [1, 'orange'], [q.hotWithinDegrees, 'green']);

const orZero = (scope: string, count: string) => `${count} or 0 * count(${q.missingByNode(scope)})`;

export const missing = (scope: string) =>
  alarm(
    'Missing',
    'GPUs that have left the bus or have no driver, and any more that a node lacks of its --health.expected-gpus.',
    'red',
    `sum(${q.missingByNode(scope)})`,
  );

export const broken = (scope: string) =>
  alarm(
    'Broken',
    'GPUs that are present, and are unfit for work or do not answer.',
    'red',
    orZero(scope, `sum(${q.broken(scope)})`),
  ).span(2);

// Not `up`, which pushed data lacks.
const reporting = (scope: string, modify = (series: string) => series) =>
  `count by (instance) (${modify(`amd_exporter_build_info{${scope}}`)})`;

export const silentNodes = (scope: string) =>
  `(${reporting(scope, (series) => `last_over_time(${series}[1h])`)} unless ${reporting(scope)})`;

export const silent = (scope: string) =>
  alarm(
    'Silent nodes',
    'Nodes that reported within the last hour and no longer do. No other panel counts their GPUs.',
    'red',
    `count(${silentNodes(scope)}) or 0 * count(${reporting(scope)})`,
  );

export const hot = (scope: string) =>
  alarm(
    'Hot',
    `GPUs with a sensor less than ${q.hotWithinDegrees} °C below the limit at which the GPU slows down.`,
    'orange',
    `sum(${q.headroom(scope)} < bool ${q.hotWithinDegrees})`,
  );

export const throttled = (scope: string) =>
  alarm(
    'Throttled',
    `GPUs that heat or PROCHOT throttled for at least ${q.throttledFrom * 100} % of the last five minutes. A Strix or later APU counts if they throttled it at all. Sitting at the power cap is normal, and does not count.`,
    'orange',
    `sum(${q.isThrottled(scope)})`,
  );

const idleMeans = `that a pod or job has held for the "Idle for" time, in which they were under ${q.idleBelow * 100} % busy`;

export const idle = (scope: string, owners = q.scheduled) =>
  alarm(
    'Held but idle',
    `GPUs or partitions ${idleMeans}.`,
    'orange',
    `count(count by (instance, pci_address, partition) (${q.idleAllocations(scope, owners)})) or 0 * count(amd_gpu_workloads_omitted{${scope}})`,
  );

export const gpuCount = (scope: string) =>
  stat(
    'GPUs',
    'Physical GPUs, without the missing ones. A split GPU counts once.',
    'none',
    orZero(scope, `count(${q.present(scope)})`),
  );

export const meanBusy = (scope: string) =>
  stat('Busy', 'Average busy time over the last five minutes.', 'percentunit', `avg(${q.busy(scope, q.recently)})`);

export const totalPower = (scope: string) =>
  stat(
    'Power',
    "What the GPUs draw now. An APU's figure includes its CPU cores.",
    'watt',
    `sum(${q.power(scope)})`,
  ).decimals(1);

export function failedChecks(scope: string, where: LabelColumn[]) {
  const labels = [
    ...where,
    { title: 'Check', label: 'check' },
    { title: 'Level', label: 'level', width: 90, style: words({ problem: 'red', warning: 'orange' }) },
  ];
  const levels = Object.entries({
    problem: `group by (instance, pci_address, check) (amd_gpu_health_problem{${scope}})`,
    warning: q.warnings(scope),
  }).map(([level, checks]) => `label_replace(${checks}, "level", "${level}", "", "")`);
  return table(
    'Failed checks',
    'A problem makes the GPU unfit for work, and a warning does not. "amd-exporter check" on the node has the figures.',
    labels,
    `group by (${labels.map(({ label }) => label).join(', ')}) (${q.numbered(scope, levels.join(' or '))})`,
  )
    .noValue('No failed checks are reported')
    .sortBy(sortedBy('Level'));
}

export const ownerColumn = {
  title: 'Namespace or user',
  label: 'owner',
  link: link('Workloads on this node', 'workloads', { instance: ofRow('instance') }),
};

export const workloadColumn = { title: 'Workload', label: 'workload' };

export const idleTable = (scope: string, owners = q.scheduled) =>
  table(
    'Idle allocations',
    `For each workload and node, the GPUs or partitions ${idleMeans}. The 100 largest are listed.`,
    [ownerColumn, workloadColumn, nodeColumn],
    [
      {
        title: 'GPUs or partitions',
        unit: 'none',
        expr: `topk(100, count by (instance, owner, workload) (${q.named(q.idleAllocations(scope, owners))}))`,
      },
    ],
  )
    .sortBy(sortedBy('GPUs or partitions', true))
    .noValue('No pod or job is known to idle');
