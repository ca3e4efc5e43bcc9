import { dashboard } from '../parts/dashboard';
import * as events from '../parts/events';
import { link } from '../parts/links';
import * as memory from '../parts/memory';
import * as overview from '../parts/overview';
import { colours, dashed, graph, smallShareGraph } from '../parts/panels';
import * as q from '../parts/queries';
import { recordedOr, recordedVariables } from '../parts/recorded';
import {
  actionColumn,
  addressColumn,
  bar,
  gpuColumn,
  nodeColumn,
  shareBar,
  sortedBy,
  table,
  tinted,
  type ValueColumn,
} from '../parts/tables';
import { anyNode, idleFor, chosenNodes as scope } from '../parts/variables';
import { oddVersions, versionsInUse } from '../parts/versions';

const byNode = (aggregate: string, series: string) => `${aggregate} by (instance) (${series})`;

const advised = (checks: string) => `(${q.withAction(scope, q.numbered(scope, checks))})`;

const failedChecks = `amd_gpu_health_problem{${scope}} == 1`;
const unanswered = `${q.byGpu('min', `amd_gpu_up{${scope}}`)} == 0 unless on (instance, pci_address) ${failedChecks}`;
const problems = [
  advised(`group by (instance, pci_address, check) (${q.unlessMissing(scope, failedChecks)})`),
  `label_replace(${q.numbered(scope, unanswered)}, "check", "not answering", "", "")`,
  `label_replace(${overview.silentNodes(scope)}, "check", "node is silent", "", "")`,
  `label_replace(${byNode('group', q.known(scope))} unless ${q.missingByNode(scope)}, "check", "node reports no health", "", "")`,
  `label_replace(amd_exporter_source_up{${scope}} == 0, "check", "exporter cannot read $1", "source", "(.+)")`,
].join(' or ');

// What the driver said tells more than that the GPU is gone.
const explained = `amd_gpu_health_problem{${scope}, check=~"init_failed|device_lost"} and on (instance, pci_address) ${q.missing(scope)}`;
const missingGpus = [
  advised(`group by (instance, pci_address, check) (${explained} or on (instance, pci_address) ${q.missing(scope)})`),
  `label_replace(count_values by (instance) ("check", ${q.neverSeen(scope)}), "check", "$1 never seen", "check", "(.+)")`,
].join(' or ');

// A table, since a bar gauge cuts long node names short, and the GPU's number with them.
const gpuRanking = (title: string, description: string, value: ValueColumn) =>
  table(
    title,
    description,
    [nodeColumn, gpuColumn, addressColumn],
    [
      {
        ...value,
        expr: q.numbered(scope, value.expr),
        style: [...(value.style ?? []), { id: 'custom.width', value: 160 }],
      },
    ],
  ).height(6);

const busyOver = (window?: string) =>
  recordedOr('gpu:amd_gpu_busy:ratio4m', scope, (raw) => q.busy(raw, q.step), window);
const busy = busyOver(q.step);
const hottest = recordedOr('gpu:amd_gpu_temperature_celsius:max', scope, q.hottest);
const power = recordedOr('instance:amd_gpu_power_watts:sum', scope, q.power);
const powerCap = recordedOr('instance:amd_gpu_power_cap_watts:sum', scope, q.powerCap);
const throttled = recordedOr(
  'instance_reason:amd_gpu_throttled:sum4m',
  scope,
  (raw) => q.throttledByReason(raw, q.step),
  q.step,
);
const gpusWithThrottling = recordedOr(
  'instance:amd_gpus_with_throttling:count',
  scope,
  (raw) => q.byGpu('group', q.throttledByReason(raw, q.step)),
  q.step,
);
const eccErrors = recordedOr(
  'instance_severity:amd_gpu_ecc_errors:rate4m',
  scope,
  (raw) => `rate(amd_gpu_ecc_errors_total{${raw}}[${q.step}])`,
  q.step,
);

export const fleet = dashboard('fleet', {
  title: 'Fleet',
  description: 'Whether any GPU is missing, broken, hot, throttled or wasted, and where.',
  variables: [anyNode, idleFor, ...recordedVariables],
  // A large fleet always has some program that faults.
  annotations: [events.gpuFaultMarks(scope), events.applicationFaultMarks(scope).enable(false)],
  panels: [
    overview.missing(scope),
    overview.broken(scope),
    overview.silent(scope),
    overview.hot(scope),
    overview.throttled(scope),
    overview.idle(scope).dataLinks([link('Workloads', 'workloads', { idle_for: '${idle_for}' })]),
    overview.gpuCount(scope).span(2),
    overview.meanBusy(scope).span(2),
    overview.totalPower(scope),

    table(
      'Missing GPUs',
      'Each stays until it returns, or "amd-exporter forget" is run on its node. One that the exporter has never seen has no address.',
      [nodeColumn, gpuColumn, addressColumn, { title: 'Why', label: 'check', width: 130 }, actionColumn],
      missingGpus,
    )
      .noValue('No GPU is reported missing')
      .sortBy(sortedBy('Node'))
      .span(11)
      .height(6),
    table(
      'Problems',
      'Up to 100 problems that make a present GPU unfit for work, nodes that are silent or report no health, and sources that an exporter cannot read. "amd-exporter check" on the node has the figures.',
      [nodeColumn, gpuColumn, addressColumn, { title: 'Problem', label: 'check' }, actionColumn],
      `topk(100, count by (instance, pci_address, device, check, action) (${problems}))`,
    )
      .noValue('No problems are reported')
      .sortBy(sortedBy('Node'))
      .span(13)
      .height(6),

    table(
      'Warnings',
      'Up to 100 health warnings, which leave a GPU fit for work. The action is that of the GPU as a whole.',
      [nodeColumn, gpuColumn, addressColumn, { title: 'Warning', label: 'check', width: 160 }, actionColumn],
      `topk(100, ${advised(q.warnings(scope))})`,
    )
      .noValue('No warnings are reported')
      .sortBy(sortedBy('Node'))
      .span(11)
      .height(6),
    events.gpuEvents(scope, [nodeColumn, gpuColumn, addressColumn]).span(13).height(6),

    overview.idleTable(scope).height(6),
    gpuRanking(
      'Least thermal headroom',
      'The 20 GPUs with the fewest degrees left before a sensor reaches its limit.',
      {
        title: 'Headroom',
        unit: 'celsius',
        expr: `bottomk(20, ${q.headroom(scope)})`,
        style: bar(overview.headroomColours, 50),
      },
    ).sortBy(sortedBy('Headroom')),
    gpuRanking('Most throttled', 'The 20 GPUs that heat or PROCHOT throttled for most of the last five minutes.', {
      title: 'Throttled',
      unit: 'percentunit',
      expr: `topk(20, ${q.throttled(scope, q.recently)})`,
      style: bar(overview.throttleColours, 1),
    }).sortBy(sortedBy('Throttled', true)),
    gpuRanking('Fullest memory', `The 20 GPUs with the largest share of their memory in use. ${memory.meaning}`, {
      title: 'Memory',
      unit: 'percentunit',
      expr: `topk(20, ${memory.share(scope)})`,
      style: shareBar,
    }).sortBy(sortedBy('Memory', true)),

    oddVersions(scope).span(15).height(7),
    versionsInUse(scope).span(9).height(7),

    graph('Busy over time', 'The average GPU, and the range in which eight of ten GPUs lie.', 'percentunit', {
      Average: `avg(${busy})`,
      '90th percentile': `quantile(0.9, ${busy})`,
      '10th percentile': `quantile(0.1, ${busy})`,
    }),
    graph('Temperature', "Each GPU's hottest sensor: the highest in the fleet, and the median.", 'celsius', {
      Median: `quantile(0.5, ${hottest})`,
      Highest: `max(${hottest})`,
    }),
    graph('Power and cap', 'What all GPUs draw, and the sum of their caps.', 'watt', {
      Drawn: `sum(${power})`,
      Cap: `sum(${powerCap})`,
    }).overrideByName('Cap', dashed),

    graph(
      'GPUs in use',
      'How many GPUs there are, how many a workload holds or uses, and how many are working.',
      'none',
      {
        Present: `count(${q.present(scope)})`,
        'With a workload': `count(${q.byGpu('max', `amd_gpu_workload_info{${scope}}`)})`,
        [`At least ${q.idleBelow * 100} % busy`]: `sum(${busyOver()} >= bool ${q.idleBelow})`,
      },
    )
      .decimals(0)
      .overrideByName('Present', dashed),
    smallShareGraph(
      'Throttling by reason',
      'The share of time for which the average GPU was throttled. Reasons can overlap.',
      {
        '{{reason}}': `sum by (reason) (${throttled}) / scalar(sum(${gpusWithThrottling}))`,
      },
    ),
    graph('ECC errors an hour', 'New errors over all GPUs. An uncorrectable one can corrupt a job.', 'short', {
      '{{severity}}': `3600 * sum by (severity) (${eccErrors})`,
    }).axisSoftMax(1),

    table(
      'Nodes',
      'A row for each node, with those that have missing or broken GPUs first. Click a heading to sort, or a node to open it.',
      [{ ...nodeColumn, width: 240 }],
      [
        { title: 'GPUs', unit: 'none', expr: `${byNode('count', q.present(scope))} or 0 * ${q.missingByNode(scope)}` },
        { title: 'Missing', unit: 'none', expr: q.missingByNode(scope), style: tinted(colours('text', [1, 'red'])) },
        {
          title: 'Broken',
          unit: 'none',
          expr: byNode('sum', q.broken(scope)),
          style: tinted(colours('text', [1, 'red'])),
        },
        {
          title: 'Warnings',
          unit: 'none',
          expr: byNode('sum', q.warningCount(scope)),
          style: tinted(colours('text', [1, 'orange'])),
        },
        { title: 'Busy', unit: 'percentunit', expr: byNode('avg', q.busy(scope, q.recently)), style: shareBar },
        {
          title: 'Memory',
          unit: 'percentunit',
          // A GPU may report its size and not its use.
          expr: `${byNode('sum', memory.used(scope))} / ${byNode('sum', `${memory.size(scope)} and ${memory.used(scope)}`)}`,
          style: shareBar,
        },
        { title: 'Hottest', unit: 'celsius', expr: byNode('max', q.hottest(scope)) },
        {
          title: 'Most throttled',
          unit: 'percentunit',
          expr: byNode('max', q.throttled(scope, q.recently)),
          style: tinted(overview.throttleColours),
        },
        { title: 'Power', unit: 'watt', expr: byNode('sum', q.power(scope)) },
      ],
    )
      .sortBy([...sortedBy('Missing', true), ...sortedBy('Broken', true)])
      .span(24)
      .height(10),
  ],
});
