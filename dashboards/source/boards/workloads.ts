import { dashboard } from '../parts/dashboard';
import * as events from '../parts/events';
import * as overview from '../parts/overview';
import { graph, stat } from '../parts/panels';
import * as q from '../parts/queries';
import { addressColumn, gpuColumn, nodeColumn, partitionColumn, shareBar, sortedBy, table } from '../parts/tables';
import { anyNode, anyOf, idleFor } from '../parts/variables';

const scope = 'instance=~"$instance"';
const owners = 'namespace=~"$namespace", job_user=~"$job_user"';
const scheduledOwners = `${owners}, ${q.scheduled}`;
const workloadName = '{{owner}} {{workload}}';

const held = q.allocations(scope, owners);
const idle = q.idleAllocations(scope, scheduledOwners);
const vram = (modifier = '') => `amd_gpu_workload_memory_bytes{${scope}, ${owners}, pool="vram"}${modifier}`;
const byWorkload = (aggregate: string, series: string) => `${aggregate} by (owner, workload) (${q.named(series)})`;

// All of a GPU's workloads share its power, also those that the variables leave out.
const sharers = q.byGpu('count', q.allocations(scope, 'kind!=""'));
const powerShare = (allocations: string) =>
  `${q.byAllocation('group', allocations)} * on (instance, pci_address) group_left () (${q.power(scope)} / ${sharers})`;

// topk alone would choose anew at each step, and so draw any number of lines.
const topTen = (series: string, rank: string) =>
  `${series} and on (owner, workload) topk(10, ${byWorkload('sum', rank)})`;
const wholeRange = '[$__range] @ end()';
const engineTime = `amd_gpu_workload_engine_seconds_total{${scope}, ${owners}}`;

const allocationRows = (aggregate: string, series: string) =>
  `${aggregate} by (instance, pci_address, partition, owner, workload) (${q.named(series)})`;
const leastBusy = `bottomk(500, ${allocationRows('max', q.allocationBusy(scope, owners, q.recently))})`;

export const workloads = dashboard('workloads', {
  title: 'Workloads',
  description: 'Which pods, jobs and programs hold the GPUs, which leave them idle, and which hit a fault.',
  variables: [
    anyNode,
    anyOf('namespace', 'Namespace', `amd_gpu_workload_info{${scope}}`),
    anyOf('job_user', 'Slurm user', `amd_gpu_workload_info{${scope}}`),
    idleFor,
  ],
  annotations: [events.workloadFaultMarks(`${scope}, ${owners}`)],
  panels: [
    overview.idle(scope, scheduledOwners).span(4),
    stat(
      'Power while idle',
      "What the idle allocations draw. A GPU's power is split evenly among its allocations.",
      'watt',
      `sum(${powerShare(idle)}) or 0 * count(${held})`,
    ).span(4),
    stat(
      'Workloads',
      'Pods, jobs, containers, units and programs that hold or use a GPU.',
      'none',
      `count(${byWorkload('count', held)})`,
    ).span(4),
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
      `count(${q.working(scope)} == 1 and ${q.byGpu('max', `amd_gpu_workloads_omitted{${scope}}`)} unless ${sharers}) or 0 * count(amd_gpu_workloads_omitted{${scope}})`,
    ).span(4),
    stat(
      'Busy',
      'The average over these allocations in the last five minutes.',
      'percentunit',
      `avg(${q.allocationBusy(scope, owners, q.recently)})`,
    ).span(4),

    overview.idleTable(scope, scheduledOwners).span(14),
    table(
      'Power by workload',
      "The 20 that draw most. A GPU's power is split evenly among its allocations, so this is an estimate.",
      [{ title: 'Namespace or user', label: 'owner' }, overview.workloadColumn],
      [
        {
          title: 'Power',
          unit: 'watt',
          expr: `topk(20, ${byWorkload('sum', powerShare(held))})`,
          style: [{ id: 'custom.width', value: 100 }],
        },
      ],
    )
      .sortBy(sortedBy('Power', true))
      .span(10),

    events
      .workloadEvents(`${scope}, ${owners}`, [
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
          byWorkload('avg', q.allocationBusy(scope, owners, q.step)),
          `count_over_time(amd_gpu_workload_info{${scope}, ${owners}}${wholeRange})`,
        ),
      },
    ).span(12),
    graph('VRAM by workload', 'The sum over its GPUs, for the ten workloads that used the most for longest.', 'bytes', {
      [workloadName]: topTen(byWorkload('sum', vram()), `sum_over_time(${vram(wholeRange)})`),
    })
      .noValue("Needs the exporter to see the host's processes")
      .span(12),

    table(
      'Allocations',
      'The 500 least busy, over the last five minutes. Workloads that share a GPU or partition all show its busy time.',
      [overview.ownerColumn, overview.workloadColumn, nodeColumn, gpuColumn, addressColumn, partitionColumn],
      [
        { title: 'Busy', unit: 'percentunit', expr: q.numbered(scope, leastBusy), style: shareBar },
        { title: 'VRAM', unit: 'bytes', expr: `${allocationRows('sum', vram())} and ${leastBusy}` },
      ],
    )
      .noValue('No workloads')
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
      .noValue('No graphics or video work')
      .span(24)
      .height(6),
  ],
});
