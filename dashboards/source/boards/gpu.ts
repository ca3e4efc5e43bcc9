import { BigValueColorMode } from '@grafana/grafana-foundation-sdk/common';
import { dashboard } from '../parts/dashboard';
import * as events from '../parts/events';
import { link, sameGpu } from '../parts/links';
import * as memory from '../parts/memory';
import * as overview from '../parts/overview';
import { colours, dashed, graph, smallShareGraph, stat } from '../parts/panels';
import * as q from '../parts/queries';
import { actionWords, healthWords, partitionColumn, shareBar, sortedBy, table } from '../parts/tables';
import { chosenGpu as scope, oneGpu, oneNode } from '../parts/variables';
import { firmware } from '../parts/versions';

const toWorkloads = link('Workloads on this node', 'workloads', { instance: '${instance}' });
const toCounters = link('Hardware counters', 'counters', sameGpu);

const hourly = (metric: string, by = '') => `3600 * sum by (${by}) (rate(${metric}{${scope}}[${q.step}]))`;
const ofPartitionRows = (aggregate: string, series: string) =>
  `${aggregate} by (partition, owner, workload) (${q.named(series)})`;
const linkShare = (present: string, most: string) =>
  `max(amd_gpu_pcie_link_${present}{${scope}} / amd_gpu_pcie_link_${most}{${scope}})`;

const blockPower = (block: string) => `max(amd_gpu_block_power_watts{${scope}, block="${block}"})`;
const npuColumns = `amd_gpu_engine_busy_ratio{${scope}, block="npu"}`;

const identity = [
  { title: 'Model', label: 'product_name', width: 230 },
  { title: 'PCI address', label: 'pci_address' },
  { title: 'Serial', label: 'serial' },
  { title: 'Target', label: 'gfx_target' },
  { title: 'Compute mode', label: 'compute_partition' },
  { title: 'Memory mode', label: 'memory_partition' },
  { title: 'VBIOS', label: 'vbios_version' },
  { title: 'Driver', label: 'driver_version' },
];

export const gpu = dashboard('gpu', {
  title: 'GPU',
  description: 'One GPU in depth: its XCCs, sensors, links and errors.',
  variables: [oneNode, ...oneGpu],
  annotations: [events.gpuFaultMarks(scope), events.applicationFaultMarks(scope)],
  panels: [
    stat('Health', 'Whether the GPU is present, answers and is fit for work.', 'none', q.health(scope))
      .mappings(healthWords)
      .colorMode(BigValueColorMode.BackgroundSolid),
    stat(
      'Warnings',
      'Checks that are worth a look, but leave the GPU fit for work.',
      'none',
      q.warningCount(scope),
    ).thresholds(colours('text', [1, 'orange'])),
    stat(
      'Action',
      'What to do about the GPU: watch, reset, reboot, inspect or replace.',
      'none',
      q.action(scope),
    ).mappings(actionWords),
    stat(
      'Headroom',
      'The degrees left before a sensor reaches the limit at which the GPU slows down.',
      'celsius',
      q.headroom(scope),
    ).thresholds(overview.headroomColours),
    stat(
      'Throttled',
      'The share of the last five minutes in which heat or PROCHOT throttled it. The power cap does not count.',
      'percentunit',
      q.throttled(scope, q.recently),
    ).thresholds(overview.throttleColours),
    overview.meanBusy(scope).dataLinks([toCounters]),
    stat('Memory used', memory.meaning, 'bytes', memory.used(scope)).decimals(1),
    overview.totalPower(scope).decimals(0),

    overview.failedChecks(scope, []).span(12).height(5),
    events.gpuEvents(scope, []).span(12).height(5),
    table(
      'Workloads',
      `Who holds or uses this GPU. Busy time is that of the whole GPU or partition. ${memory.meaning}`,
      [{ ...overview.ownerColumn, link: toWorkloads }, overview.workloadColumn, partitionColumn],
      [
        {
          title: 'Busy',
          unit: 'percentunit',
          expr: ofPartitionRows('max', q.allocationBusy(scope, 'kind!=""', q.recently)),
          style: shareBar,
        },
        {
          title: 'Memory',
          unit: 'bytes',
          expr: ofPartitionRows('sum', memory.ofWorkloads(scope, 'kind!=""')),
        },
      ],
    )
      .noValue('No workloads')
      .span(24)
      .height(5),

    graph('Busy over time', 'The share of time in which the GPU and its memory controller had work.', 'percentunit', {
      GPU: q.busy(scope, q.step),
      'Memory controller': q.busy(scope, q.step, 'umc'),
    }).dataLinks([toCounters]),
    graph('Temperature', 'The hottest sensor of each kind.', 'celsius', {
      '{{sensor}}': `max by (sensor) (amd_gpu_temperature_celsius{${scope}})`,
    }),
    smallShareGraph('Throttling by reason', 'The share of time throttled. Reasons can overlap.', {
      '{{reason}}': q.throttledByReason(scope, q.step),
    }),

    graph('Power and cap', 'What the GPU draws, and the cap in force.', 'watt', {
      Drawn: q.power(scope),
      Cap: q.powerCap(scope),
    }).overrideByName('Cap', dashed),
    graph('Memory', `What is used, of what size, and each pool by itself. ${memory.meaning}`, 'bytes', {
      Used: memory.used(scope),
      Size: memory.size(scope),
      '{{pool}}': `max by (pool) (amd_gpu_memory_used_bytes{${scope}})`,
    })
      .overrideByName('Size', dashed)
      .overrideByRegexp('/^(vram|gtt)$/', [{ id: 'custom.lineWidth', value: 1 }]),
    graph(
      'Clocks',
      'Graphics (gfx), memory (umc), SoC, data fabric (df) and video (vcn), each averaged over its copies.',
      'hertz',
      {
        '{{block}}': `avg by (block) (amd_gpu_clock_hertz{${scope}})`,
      },
    ),

    'APU (Strix and later)',
    graph(
      'APU power',
      'What the graphics and the NPU draw. "Power and cap" has the whole chip, with its CPU cores.',
      'watt',
      {
        Graphics: blockPower('gfx'),
        NPU: blockPower('npu'),
      },
    ),
    graph(
      'APU memory traffic',
      "What the whole chip reads and writes, at least. The firmware's figure wraps to 0 at 65.5 GB/s, which a language model can exceed.",
      'Bps',
      { '{{direction}}': `max by (direction) (amd_gpu_memory_traffic_floor_bytes_per_second{${scope}})` },
    ),
    graph('NPU activity', "How busy the NPU's columns are: their average, and the busiest.", 'percentunit', {
      Average: `avg(${npuColumns})`,
      Busiest: `max(${npuColumns})`,
    }).noValue('This GPU has no NPU'),
    graph(
      'APU throttling',
      "The firmware's ticks of throttling. Above zero, the APU was throttled for that reason. A tick has no stated length, so this is not a share of time.",
      'short',
      { '{{reason}}': `max by (reason) (rate(amd_gpu_throttle_ticks_total{${scope}}[${q.step}]))` },
    ).axisLabel('ticks a second'),

    'XCCs (MI300 and later)',
    graph(
      'Busy by XCC',
      'On a GPU that is not split, one XCC that differs from the others holds them up.',
      'percentunit',
      {
        'XCC {{xcc}}': `max by (xcc) (rate(amd_gpu_engine_busy_seconds_total{${scope}, block="gfx"}[${q.step}]))`,
      },
    ).dataLinks([toCounters]),
    graph('Clock by XCC', "Each XCC's graphics clock.", 'hertz', {
      'XCC {{xcc}}': `max by (xcc) (amd_gpu_clock_hertz{${scope}, block="gfx", xcc!=""})`,
    }).noValue('This GPU has no XCCs'),
    smallShareGraph('Throttling by XCC', 'The share of time in which an XCC ran below its requested clock.', {
      'XCC {{xcc}}': `max by (xcc) (rate(amd_gpu_engine_throttled_seconds_total{${scope}}[${q.step}]))`,
    }),

    'Links',
    graph('XGMI traffic', 'Reads and writes on each link to another GPU.', 'Bps', {
      'Link {{link}}': `sum by (link) (rate(amd_gpu_xgmi_bytes_total{${scope}}[${q.step}]))`,
    }),
    graph(
      'PCIe link',
      'Width and speed as shares of what both card and slot can do. An idle Radeon lowers them.',
      'percentunit',
      {
        Width: linkShare('width', 'max_width'),
        Speed: linkShare('speed_transfers_per_second', 'max_speed_transfers_per_second'),
      },
    ).max(1.05),
    graph(
      'PCIe errors an hour',
      'New errors and replayed packets. A steady rate points to a bad slot or riser.',
      'short',
      {
        '{{severity}}': hourly('amd_gpu_pcie_errors_total', 'severity'),
        replays: hourly('amd_gpu_pcie_replays_total'),
      },
    ).axisSoftMax(1),

    'Memory errors',
    graph('ECC errors', 'Errors since the driver loaded, over all blocks.', 'none', {
      '{{severity}}': `sum by (severity) (amd_gpu_ecc_errors_total{${scope}})`,
    })
      .axisSoftMax(5)
      .decimals(0)
      .span(12),
    graph(
      'Retired pages',
      'Bad VRAM pages: withdrawn (reserved), to be withdrawn when freed (pending), or neither (failed).',
      'none',
      {
        '{{state}}': `max by (state) (amd_gpu_retired_pages{${scope}})`,
      },
    )
      .axisSoftMax(5)
      .decimals(0)
      .span(12),

    'Board',
    graph('Video engines', 'The busiest video (vcn) and JPEG engine.', 'percentunit', {
      '{{block}}': `max by (block) (amd_gpu_engine_busy_ratio{${scope}, block=~"vcn|jpeg"})`,
    }),
    graph('Fan', 'The speed of a card with a fan of its own.', 'rotrpm', { Fan: `max(amd_gpu_fan_rpm{${scope}})` }),
    graph('Voltage', 'Each rail that the GPU reports.', 'volt', {
      '{{rail}}': `max by (rail) (amd_gpu_voltage_volts{${scope}})`,
    }),
    table(
      'Identity',
      'What to quote in a support case.',
      identity,
      `max by (${identity.map((column) => column.label).join(', ')}) (amd_gpu_info{${scope}})`,
    )
      .span(24)
      .height(4),
    table(
      'Firmware',
      'The version of each component, spelt as in amd-smi.',
      [
        { title: 'Component', label: 'component', width: 230 },
        { title: 'Version', label: 'version' },
      ],
      `group by (component, version) (${firmware(scope)})`,
    )
      .noValue('This GPU reports no firmware versions')
      .sortBy(sortedBy('Component'))
      .span(24)
      .height(6),
  ],
});
