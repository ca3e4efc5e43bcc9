import { BigValueTextMode, TableCellHeight } from '@grafana/grafana-foundation-sdk/common';
import { dashboard } from '../parts/dashboard';
import { link, sameGpu } from '../parts/links';
import { bars, colours, graph, stat } from '../parts/panels';
import * as q from '../parts/queries';
import { emptyTable, tableQuery } from '../parts/tables';
import { anyOf, chosenGpu as gpu, oneGpu, oneNode, oneOf } from '../parts/variables';

const scope = `${gpu}, partition=~"$partition"`;
const toGpu = link('This GPU', 'gpu', sameGpu);

/** Events a second. A counter counts only in its windows, so the divisor is its own time, not the clock's. */
function perSecond(counters: string, window: string, dimensions = '') {
  const selector = `${scope}, counter=~"${counters}"`;
  const events = `sum without (device) (rate(amd_gpu_pmc_events_total{${selector}${dimensions && `, ${dimensions}`}}[${window}]))`;
  const seconds = `max by (partition, counter) (sum without (device) (rate(amd_gpu_pmc_seconds_total{${selector}}[${window}])))`;
  return `${events} / on (partition, counter) group_left () (${seconds} > 0)`;
}

const byXcc = (aggregate: string, counters: string, window = q.step) =>
  `${aggregate} by (xcc) (${perSecond(counters, window, 'xcc!=""')})`;

/** Adds `channel`, with two digits so that it sorts as a number. */
const withChannel = (series: string) =>
  `label_replace(label_replace(${series}, "channel", "$1", "block_instance", "(.+)"), "channel", "0$1", "block_instance", "(.)")`;

/** Adds up the events a second of some counters. */
type Sum = (counters: string) => string;

const byChannel =
  (by: string, window: string): Sum =>
  (counters) =>
    `sum by (${by}) (${withChannel(perSecond(counters, window, 'block_instance!=""'))})`;

// Hits and misses are summed apart, so that there is no value unless both are counted.
const l2Hits = '(TCC|GL2C)_HIT';
const l2Requests = (sum: Sum) => `(${sum(l2Hits)} + ${sum('(TCC|GL2C)_MISS')})`;
const l2HitShare = (sum: Sum) => `${sum(l2Hits)} / (${l2Requests(sum)} > 0)`;
const ofMean = (series: string) => `${series} / scalar(avg(${series}) > 0)`;

const mean = (metric: string, window: string) => `avg(avg_over_time(amd_gpu_pmc_${metric}{${scope}}[${window}]))`;
const total = (metric: string, by: string) =>
  `sum by (${by}) (avg without (device) (avg_over_time(amd_gpu_pmc_${metric}{${scope}}[${q.step}])))`;
const share = (title: string, description: string, metric: string) =>
  stat(
    title,
    `${description} The average of the last five minutes.`,
    'percentunit',
    mean(metric, q.recently),
  ).dataLinks([toGpu]);

// The value picks the colour: 1 for a hindrance, 0 for ok, -1 for an exporter that runs without --counters.
const status = [
  `max by (reason) (amd_gpu_pmc_status{${scope}, reason!="ok"})`,
  `or 0 * max by (reason) (amd_gpu_pmc_status{${scope}, reason="ok"})`,
  `or on () label_replace(-group(amd_gpu_up{${gpu}}), "reason", "off", "", "")`,
].join(' ');

// Grafana's units of rate write a billion as B, which reads as bytes.
const eventGraph = (title: string, description: string, lines: Record<string, string>) =>
  graph(title, description, 'sishort', lines).axisLabel('per second');

export const counters = dashboard('counters', {
  title: 'Hardware counters',
  description: 'What one GPU is doing, by XCC and L2 channel. The exporter needs --counters default.',
  variables: [
    oneNode,
    ...oneGpu,
    anyOf('partition', 'Partition', `amd_gpu_pmc_status{${gpu}}`),
    oneOf('counter', 'Counter', `amd_gpu_pmc_seconds_total{${gpu}}`).current({ text: 'TCC_MISS', value: 'TCC_MISS' }),
  ],
  panels: [
    stat(
      'Counting',
      'ok, off without --counters, or why counters are missing; docs/metrics.md explains each reason.',
      'none',
      status,
      '{{reason}}',
    )
      .textMode(BigValueTextMode.Name)
      .thresholds(colours('text', [0, 'green'], [1, 'orange']))
      .span(4),
    share('GPU active', 'The GPU has any work.', 'engine_active_ratio').span(4),
    share('Compute units active', 'The average compute unit has a wave.', 'cu_active_ratio').span(4),
    share('Occupancy', 'Resident waves, of the most that fit.', 'occupancy_ratio').span(4),
    share('Matrix cores active', 'The average matrix core is busy.', 'matrix_active_ratio').span(4),
    // Partitions have the same size but not the same traffic, so this share alone is not a mean of theirs.
    stat(
      'L2 hits',
      'The share of all L2 requests that hit, in the last five minutes.',
      'percentunit',
      l2HitShare((counters) => `sum(${perSecond(counters, q.recently)})`),
    )
      .dataLinks([toGpu])
      .span(4),

    graph(
      'Activity',
      'Shares of all cycles. A GPU that is active while its compute units are not runs kernels too small to fill it.',
      'percentunit',
      {
        GPU: mean('engine_active_ratio', q.step),
        'Compute units': mean('cu_active_ratio', q.step),
        Occupancy: mean('occupancy_ratio', q.step),
        'Matrix cores': mean('matrix_active_ratio', q.step),
      },
    ),
    graph('Matrix operations', 'Operations a second, by precision. For i8 they are integer operations.', 'flops', {
      '{{precision}}': total('matrix_operations_per_second', 'precision'),
    }),
    graph('Memory traffic', "Between L2 and the fabric, so the host's and peers' memory count too.", 'Bps', {
      '{{direction}}': total('memory_bytes_per_second', 'direction'),
    }),

    'By XCC (MI300 and later)',
    bars(
      'Work against the average XCC',
      'Busy compute-unit cycles in the last five minutes. At 100 % an XCC does an even share. The least comes first.',
      'percentunit',
      'XCC {{xcc}}',
      `sort(${ofMean(byXcc('sum', 'SQ_BUSY_CU_CYCLES', q.recently))})`,
    )
      .decimals(0)
      .thresholds(colours('orange', [0.9, 'blue'], [1.1, 'orange'])),
    graph('Active by XCC', 'The share of cycles in which each XCC had work.', 'percentunit', {
      'XCC {{xcc}}': `${byXcc('max', 'GRBM_GUI_ACTIVE')} / ${byXcc('max', 'GRBM_COUNT')}`,
    }),
    graph('L2 hits by XCC', "The share of requests that hit in each XCC's L2.", 'percentunit', {
      'XCC {{xcc}}': l2HitShare((counters) => byXcc('sum', counters)),
    }),

    'By L2 channel',
    emptyTable(
      'L2 requests against the average channel',
      'A row for each XCC and a column for each channel, over the last five minutes. A column far above 100 % points to a stride that favours one channel.',
    )
      .withTarget(
        tableQuery(
          ofMean(`label_replace(${l2Requests(byChannel('xcc, channel', q.recently))}, "xcc", "all", "xcc", "")`),
        ),
      )
      .withTransformation({ id: 'sortBy', options: { sort: [{ field: 'xcc' }] } })
      .withTransformation({ id: 'sortBy', options: { sort: [{ field: 'channel' }] } })
      .withTransformation({
        id: 'groupingToMatrix',
        options: { rowField: 'xcc', columnField: 'channel', valueField: 'Value', emptyValue: 'null' },
      })
      .overrideByFieldType('string', [{ id: 'displayName', value: 'XCC' }])
      .overrideByFieldType('number', [
        { id: 'unit', value: 'percentunit' },
        { id: 'decimals', value: 0 },
        { id: 'thresholds', value: colours('blue', [0.8, 'transparent'], [1.2, 'orange'], [2, 'red']).build() },
        { id: 'custom.cellOptions', value: { type: 'color-background', mode: 'basic' } },
      ])
      .cellHeight(TableCellHeight.Sm)
      .minWidth(55)
      .span(24)
      .height(10),
    eventGraph('L2 requests by channel', 'Hits and misses, summed over the XCCs.', {
      '{{channel}}': l2Requests(byChannel('channel', q.step)),
    }).span(12),
    graph('L2 hits by channel', 'The share of requests that hit, over all XCCs.', 'percentunit', {
      '{{channel}}': l2HitShare(byChannel('channel', q.step)),
    }).span(12),

    'The chosen counter: $counter',
    eventGraph('Counter in total', 'Events a second of counting, summed over every copy of the block.', {
      $counter: `sum(${perSecond('$counter', q.step)})`,
    }),
    eventGraph('Counter by XCC', 'Events a second of counting, summed within each XCC.', {
      'XCC {{xcc}}': byXcc('sum', '$counter'),
    }),
    eventGraph(
      'Counter by block instance',
      'Events a second of counting, summed over XCCs and shader engines. For L2 counters an instance is a channel.',
      {
        '{{channel}}': byChannel('channel', q.step)('$counter'),
      },
    ),
  ],
});
