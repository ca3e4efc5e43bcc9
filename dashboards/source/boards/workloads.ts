import { MappingType } from '@grafana/grafana-foundation-sdk/dashboard';
import { accounts, accountVariable, runningWatts } from '../parts/accounts';
import { dashboard } from '../parts/dashboard';
import * as events from '../parts/events';
import { link, ofRow } from '../parts/links';
import * as memory from '../parts/memory';
import * as overview from '../parts/overview';
import { graph, stat } from '../parts/panels';
import * as q from '../parts/queries';
import { recordedOr, recordedVariables, switched } from '../parts/recorded';
import {
  addressColumn,
  gpuColumn,
  nodeColumn,
  partitionColumn,
  shareBar,
  sortedBy,
  table,
  type LabelColumn,
} from '../parts/tables';
import { anyNode, anyWorkload, chosenWorkloads as owners, idleFor, chosenNodes as scope } from '../parts/variables';

const scheduledOwners = `${owners}, ${q.scheduled}`;
const workloadName = '{{owner}} {{workload}}';

const held = q.allocations(scope, owners);
const idle = q.idleAllocations(scope, scheduledOwners);
const memoryUsed = memory.ofWorkloads(scope, owners);
const byWorkload = (aggregate: string, series: string) => `${aggregate} by (owner, workload) (${q.named(series)})`;

// Also the workloads that the variables leave out.
const taken = q.byGpu('count', q.allocations(scope, 'kind!=""'));

const renamed = ['exported_namespace', 'exported_pod']
  .map((label) => `amd_gpu_workload_info{${scope}, ${label}!=""}`)
  .join(' or ');

const chosen = accounts(scope, owners);
const estimates = 'On a GPU that does not count energy or busy time, such as an APU, these are estimated from samples.';
const twoDecimals = [{ id: 'decimals', value: 2 }];

/** Sums the accounts by the labels. */
function waste(title: string, description: string, labels: LabelColumn[], only: string) {
  const { gpuHours, idleGpuHours, kilowattHours } = accounts(scope, `${owners}, ${only}`);
  const by = labels.map(({ label }) => label).join(', ');
  const total = (figure: string) => `sum by (${by}) (${q.withOwner(figure)})`;
  const column = (title: string, figure: string) => ({
    title,
    unit: 'locale',
    expr: total(figure),
    style: twoDecimals,
  });
  return table(title, `${description} ${estimates}`, labels, [
    column('Idle GPU-hours', idleGpuHours),
    column('GPU-hours', gpuHours),
    column('kWh', kilowattHours),
  ]).sortBy(sortedBy('Idle GPU-hours', true));
}

/** A column whose cells narrow this dashboard to their value, or open the one on slow jobs. */
const narrowing = (title: string, label: string) => ({
  title,
  label,
  link: [
    link('Only this', 'workloads', { [label]: ofRow(label) }),
    link('Why is it slow?', 'job', { [label]: ofRow(label) }),
  ],
});

const byGpuHeld = (figure: string) => `sum by (instance, pci_address, device, owner, workload) (${q.named(figure)})`;
// A GPU's partitions add up, and a job's runs on it do not.
const peakMemory = `sum without (partition) (max by (instance, pci_address, device, partition, owner, workload) (${q.named(memory.peak(scope, chosen.peak))}))`;
const longestHeld = `topk(500, ${byGpuHeld(chosen.gpuHours)})`;
const ofLongestHeld = (series: string) => `(${series}) and ${longestHeld}`;

// topk alone would choose anew at each step, and so draw any number of lines.
const topTen = (series: string, rank: string) =>
  `${series} and on (owner, workload) topk(10, ${byWorkload('sum', rank)})`;
const wholeRange = '[$__range] @ end()';
const allocationBusy = (window?: string) =>
  recordedOr(
    'allocation:amd_gpu_busy:ratio4m',
    `${scope}, ${owners}`,
    () => q.allocationBusy(switched(scope), owners, q.step),
    window,
  );
const engineTime = `amd_gpu_workload_engine_seconds_total{${scope}, ${owners}}`;

const allocationRows = (aggregate: string, series: string) =>
  `${aggregate} by (instance, pci_address, partition, owner, workload) (${q.named(series)})`;
const leastBusy = `bottomk(500, ${allocationRows('max', q.allocationBusy(scope, owners, q.recently))})`;

export const workloads = dashboard('workloads', {
  title: 'Workloads',
  description: 'Which pods, jobs and programs hold the GPUs, what they use and waste, and which hit a fault.',
  variables: [anyNode, ...anyWorkload(scope), idleFor, ...recordedVariables, accountVariable],
  annotations: [events.workloadFaultMarks(`${scope}, ${owners}`)],
  panels: [
    overview.idle(scope, scheduledOwners).span(4),
    stat(
      'Power while idle',
      'What the idle allocations were charged in the last five minutes. On a GPU that does not count energy, this is their share of its sampled power.',
      'watt',
      `sum(${runningWatts(scope, scheduledOwners)} and on (instance, pci_address, partition, namespace, pod, job_id) ${idle}) or (0 * count(${held}) unless count(${idle}))`,
    ).span(4),
    stat(
      'Workloads',
      "Pods, jobs, containers, units and programs that hold or use a GPU. If Prometheus has renamed the owners' labels, this dashboard takes all pods for the exporter's own: set honor_labels, or the chart's value labelNames.",
      'none',
      `-group(${renamed}) or count(${byWorkload('count', held)})`,
    )
      .mappings([{ type: MappingType.ValueToText, options: { '-1': { text: 'Labels renamed', color: 'red' } } }])
      .span(4),
    stat(
      'GPUs held',
      'Physical GPUs of which these workloads hold or use any part.',
      'none',
      `count(${q.byGpu('count', held)})`,
    ).span(4),
    stat(
      'GPUs free',
      'Working GPUs that no workload of any owner holds or uses.',
      'none',
      `count(${q.working(scope)} == 1 and ${q.byGpu('max', `amd_gpu_workloads_omitted{${scope}}`)} unless ${taken}) or 0 * count(amd_gpu_workloads_omitted{${scope}})`,
    ).span(4),
    stat(
      'Busy',
      'The average over these allocations in the last five minutes.',
      'percentunit',
      `avg(${q.allocationBusy(scope, owners, q.recently)})`,
    ).span(4),

    waste(
      'Waste by user',
      'What the jobs of each Slurm user were charged in the time range.',
      [narrowing('User', 'job_user')],
      'kind="job"',
    )
      .noValue('No jobs were reported')
      .height(6),
    waste(
      'Waste by namespace',
      'What the pods of each namespace were charged in the time range.',
      [narrowing('Namespace', 'namespace')],
      'kind="pod"',
    )
      .noValue('No pods were reported')
      .height(6),

    waste(
      'Waste by job or pod',
      'The 100 whose GPUs were idle for longest in the time range, over all nodes. Click one to see only it.',
      [{ title: 'Namespace or user', label: 'owner', width: 165 }, narrowing('Job', 'job_id'), narrowing('Pod', 'pod')],
      q.scheduled,
    )
      // To choose the rows in PromQL, each column would have to work out the first one again.
      .withTransformation({ id: 'sortBy', options: { sort: [{ field: 'Value #A', desc: true }] } })
      .withTransformation({ id: 'limit', options: { limitField: 100 } })
      .noValue('No pods or jobs were reported')
      .span(14),
    overview.idleTable(scope, scheduledOwners).span(10),

    table(
      'Across nodes',
      `What each workload used of each GPU in the time range, even if it has ended. Choose a job or pod to see only its GPUs. The 500 rows with the most GPU-hours are listed. ${estimates} ${memory.meaning}`,
      [overview.ownerColumn, overview.workloadColumn, nodeColumn, gpuColumn, addressColumn],
      [
        { title: 'GPU-hours', unit: 'none', expr: longestHeld, style: twoDecimals },
        {
          title: 'Mean busy',
          unit: 'percentunit',
          expr: ofLongestHeld(`${byGpuHeld(chosen.busySeconds)} / ${byGpuHeld(chosen.heldSeconds)}`),
          style: shareBar,
        },
        { title: 'Peak memory', unit: 'bytes', expr: ofLongestHeld(peakMemory) },
        { title: 'kWh', unit: 'none', expr: ofLongestHeld(byGpuHeld(chosen.kilowattHours)), style: twoDecimals },
      ],
    )
      .sortBy(sortedBy('Workload'))
      .span(24)
      .height(11),

    events
      .workloadEvents(scope, owners, [
        overview.ownerColumn,
        overview.workloadColumn,
        nodeColumn,
        gpuColumn,
        addressColumn,
      ])
      .span(24)
      .height(6),

    graph(
      'Busy by workload',
      'The average over its GPUs or partitions, for the ten workloads that held the most for longest.',
      'percentunit',
      {
        [workloadName]: topTen(
          byWorkload('avg', allocationBusy(q.step)),
          `count_over_time(${allocationBusy()}${q.sampledOverRange})`,
        ),
      },
    ).span(12),
    graph(
      'Memory by workload',
      `The sum over its GPUs, for the ten workloads that used the most for longest. ${memory.meaning}`,
      'bytes',
      {
        [workloadName]: topTen(byWorkload('sum', memoryUsed), `sum_over_time(${memoryUsed}${q.sampledOverRange})`),
      },
    ).span(12),

    table(
      'Allocations',
      'The 500 least busy, over the last five minutes. Workloads that share a GPU or partition all show its busy time.',
      [overview.ownerColumn, overview.workloadColumn, nodeColumn, gpuColumn, addressColumn, partitionColumn],
      [
        { title: 'Busy', unit: 'percentunit', expr: q.numbered(scope, leastBusy), style: shareBar },
        { title: 'Memory', unit: 'bytes', expr: `${allocationRows('sum', memoryUsed)} and ${leastBusy}` },
      ],
    )
      .sortBy(sortedBy('Busy'))
      .span(24)
      .height(11),

    graph(
      'Graphics and video time',
      "Time on its busiest engine, for the ten workloads with the most. The driver does not time ROCm's work.",
      'percentunit',
      {
        [workloadName]: topTen(
          byWorkload('max', `rate(${engineTime}[${q.step}])`),
          `increase(${engineTime}${wholeRange})`,
        ),
      },
    )
      .noValue('No graphics or video work was reported')
      .span(14)
      .height(7),
    table(
      'Energy by workload',
      "The 20 of any kind that were charged the most in the time range. On a GPU that does not count energy, this is estimated from sampled power. An APU's power includes its CPU cores.",
      [{ title: 'Namespace or user', label: 'owner' }, overview.workloadColumn],
      [
        {
          title: 'kWh',
          unit: 'none',
          expr: `topk(20, ${byWorkload('sum', chosen.kilowattHours)})`,
          style: [
            { id: 'decimals', value: 3 },
            { id: 'custom.width', value: 100 },
          ],
        },
      ],
    )
      .sortBy(sortedBy('kWh', true))
      .span(10)
      .height(7),
  ],
});
