import { dashboard } from '../parts/dashboard';
import { epycPanels } from '../parts/epyc';
import * as events from '../parts/events';
import { gpuVariables, link, ofRow, seriesToGpu } from '../parts/links';
import * as memory from '../parts/memory';
import * as overview from '../parts/overview';
import { alarm, colours, dashed, graph, smallShareGraph } from '../parts/panels';
import * as q from '../parts/queries';
import { actionWords, addressColumn, gpuColumn, healthWords, shareBar, sortedBy, table, tinted } from '../parts/tables';
import { idleFor, oneNode, chosenNode as scope } from '../parts/variables';

const toGpu = link('This GPU', 'gpu', { ...gpuVariables(ofRow), instance: '${instance}' });

const gpuColumns = [{ ...gpuColumn, link: toGpu }, addressColumn];

const eachGpu = (title: string, description: string, unit: string, expr: string) =>
  graph(title, description, unit, { 'GPU {{device}}': q.numbered(scope, expr) }).dataLinks([seriesToGpu]);

const rateByGpu = (metric: string) => q.byGpu('sum', `rate(${metric}{${scope}}[${q.step}])`);

// Grafana joins rows on the labels that all queries have, so only this one needs the number and the model.
const health = q.withLabels(q.health(scope), 'device, product_name', `amd_gpu_info{${scope}}`);

export const node = dashboard('node', {
  title: 'Node',
  description: "One node's GPUs side by side, and its EPYC sockets.",
  variables: [oneNode, idleFor],
  annotations: [events.gpuFaultMarks(scope), events.applicationFaultMarks(scope)],
  panels: [
    overview.missing(scope),
    overview.broken(scope),
    alarm(
      'Failing sources',
      'Sources that the exporter cannot read, such as the kubelet. Its log says why.',
      'red',
      `sum(1 - amd_exporter_source_up{${scope}})`,
    ),
    overview.hot(scope),
    overview.throttled(scope),
    overview
      .idle(scope)
      .dataLinks([link('Workloads on this node', 'workloads', { instance: '${instance}', idle_for: '${idle_for}' })]),
    overview.gpuCount(scope).span(2),
    overview.meanBusy(scope).span(2),
    overview.totalPower(scope),

    table(
      'Each GPU',
      `Busy time, and time throttled by heat or PROCHOT, are of the last five minutes. Headroom is the degrees left before a sensor reaches its limit. ${memory.meaning}`,
      [...gpuColumns, { title: 'Model', label: 'product_name', width: 230 }],
      [
        {
          title: 'Health',
          unit: 'none',
          expr: health,
          style: [...tinted(colours('text')), { id: 'mappings', value: healthWords }],
        },
        {
          title: 'Warnings',
          unit: 'none',
          expr: q.warningCount(scope),
          style: tinted(colours('text', [1, 'orange'])),
        },
        {
          title: 'Action',
          unit: 'none',
          expr: q.action(scope),
          style: [...tinted(colours('text')), { id: 'mappings', value: actionWords }],
        },
        { title: 'Busy', unit: 'percentunit', expr: q.busy(scope, q.recently), style: shareBar },
        { title: 'Memory', unit: 'bytes', expr: memory.used(scope) },
        { title: 'Memory full', unit: 'percentunit', expr: memory.share(scope), style: shareBar },
        { title: 'Hottest', unit: 'celsius', expr: q.hottest(scope) },
        { title: 'Headroom', unit: 'celsius', expr: q.headroom(scope), style: tinted(overview.headroomColours) },
        {
          title: 'Throttled',
          unit: 'percentunit',
          expr: q.throttled(scope, q.recently),
          style: tinted(overview.throttleColours),
        },
        { title: 'Power', unit: 'watt', expr: q.power(scope) },
      ].map((column) => ({ ...column, expr: `max without (instance) (${column.expr})` })),
    )
      .sortBy(sortedBy('GPU'))
      .span(24)
      .height(10),

    overview.failedChecks(scope, gpuColumns).span(11).height(6),
    events.gpuEvents(scope, gpuColumns).span(13).height(6),

    eachGpu('Busy over time', 'The share of time in which each GPU had work.', 'percentunit', q.busy(scope, q.step)),
    eachGpu(
      'Memory in use',
      `The share of each GPU's memory that is in use. ${memory.meaning}`,
      'percentunit',
      memory.share(scope),
    ),
    eachGpu(
      'Power drawn',
      "An APU's figure includes its CPU cores. The first die of an MI250 reports for both.",
      'watt',
      q.power(scope),
    ),
    eachGpu('Temperature', "Each GPU's hottest sensor.", 'celsius', q.hottest(scope)),
    smallShareGraph('Throttled time', 'The share of time throttled by heat or PROCHOT.', {
      'GPU {{device}}': q.numbered(scope, q.throttled(scope, q.step)),
    }).dataLinks([seriesToGpu]),
    eachGpu(
      'Graphics clock',
      "The average over each GPU's XCCs.",
      'hertz',
      q.byGpu('avg', `amd_gpu_clock_hertz{${scope}, block="gfx"}`),
    ),

    graph('Node power and limit', 'At its limit, a node holds back GPUs that are far below their own caps.', 'watt', {
      Drawn: `max(amd_node_power_watts{${scope}})`,
      Limit: `max(amd_node_power_limit_watts{${scope}})`,
    })
      .overrideByName('Limit', dashed)
      .span(24)
      .height(5),

    'Links and errors',
    eachGpu(
      'XGMI traffic',
      'Reads and writes over all links to other GPUs.',
      'Bps',
      rateByGpu('amd_gpu_xgmi_bytes_total'),
    ),
    eachGpu(
      'ECC errors an hour',
      'New errors of any severity.',
      'short',
      `3600 * ${rateByGpu('amd_gpu_ecc_errors_total')}`,
    ).axisSoftMax(1),
    eachGpu(
      'PCIe errors an hour',
      'New errors of any severity.',
      'short',
      `3600 * ${rateByGpu('amd_gpu_pcie_errors_total')}`,
    ).axisSoftMax(1),

    'EPYC sockets',
    ...epycPanels(scope),

    'Exporter',
    graph('Sources working', 'The share of polls in which each source could be read.', 'percentunit', {
      '{{source}}': `min by (source) (avg_over_time(amd_exporter_source_up{${scope}}[${q.step}]))`,
    }).span(12),
    graph('Time to read', 'How long each source took in a poll. That of counters is their last cycle.', 's', {
      '{{source}}': `max by (source) (amd_exporter_source_duration_seconds{${scope}})`,
    }).span(12),
  ],
});
