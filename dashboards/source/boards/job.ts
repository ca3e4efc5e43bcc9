import { MappingType } from '@grafana/grafana-foundation-sdk/dashboard';
import { dashboard } from '../parts/dashboard';
import * as events from '../parts/events';
import { seriesToGpu } from '../parts/links';
import * as memory from '../parts/memory';
import * as overview from '../parts/overview';
import { colours, dashed, graph } from '../parts/panels';
import * as q from '../parts/queries';
import { addressColumn, gpuColumn, nodeColumn, sortedBy, table, tinted, type ValueColumn } from '../parts/tables';
import { anyNode, anyOf, anyWorkload, chosenWorkloads, chosenNodes as scope } from '../parts/variables';

/** The chosen workloads' GPUs, with the label `group`. The series after `or` has none, so it matches only "All". */
function holdersIn(select: (series: string) => string) {
  const chosen = `${scope}, ${chosenWorkloads}, ${q.scheduled}`;
  const groups = select(`amd_workload_pod_info{${scope}, group=~"$group", group!=""}`);
  const ofGroups = `${select(`amd_gpu_workload_info{${chosen}}`)} * on (instance, namespace, pod) group_left (group) topk by (instance, namespace, pod) (1, ${groups})`;
  return `(${ofGroups} or ignoring (group) ${select(`amd_gpu_workload_info{${chosen}, group=~"$group"}`)})`;
}
const holders = holdersIn((series) => series);

// The first two are those of AmdGpuStraggler.
const lowClockFrom = 0.15;
const moreHeatFrom = 0.25;
const manyRetransmits = { times: 10, plus: 10 };

/** Gives each GPU's or card's mean over a range, such as `[5m]`. */
type Reading = (range: string) => string;
const recently = `[${q.recently}]`;

const clock: Reading = (range) => q.byGpu('avg', `avg_over_time(amd_gpu_clock_hertz{${scope}, block="gfx"}${range})`);
const power: Reading = (range) => q.byGpu('max', `avg_over_time(amd_gpu_power_watts{${scope}}${range})`);
const throttling =
  (reasons: string): Reading =>
  (range) =>
    `clamp_max(${q.byGpu('max', `rate(amd_gpu_throttled_seconds_total{${scope}, ${reasons}}${range}) or avg_over_time(amd_gpu_throttle_active{${scope}, ${reasons}}${range})`)}, 1)`;
const heat = throttling(q.heat);
const atCap = throttling('reason=~"power|current"');
// The inner max counts a series once even if it is both scraped and pushed.
const xgmi: Reading = (range) =>
  q.byGpu('sum', `max by (instance, pci_address, link, direction) (rate(amd_gpu_xgmi_bytes_total{${scope}}${range}))`);

const overPorts = (series: string) => `sum by (instance, nic) (max by (instance, nic, port, direction) (${series}))`;
/** Of several kinds, the most frequent stands for the port, since one trouble shows in several. */
const cardRate =
  (counter: string, more = ''): Reading =>
  (range) =>
    overPorts(`rate(${counter}{${scope}${more}}${range})`);
const traffic = cardRate('amd_rdma_port_bytes_total');
const retransmits = cardRate('amd_rdma_port_errors_total', ', kind=~"retransmit|ack_timeout|sequence_error"');
const congestion = cardRate('amd_rdma_port_congestion_total');

const pairs = (series: string) => `group by (instance, pci_address, nic) (${series})`;
const cardsOfGpus = `amd_gpu_nic_info{${scope}}`;
const overCards =
  (reading: Reading): Reading =>
  (range) =>
    q.byGpu(
      'sum',
      `${pairs(`last_over_time(${cardsOfGpus}${range})`)} * on (instance, nic) group_left () ${reading(range)}`,
    );

// A namespace's pods that have no group are peers too, since the exporter may not be watching the pods.
const peers = 'namespace, group, job_id, job_user';
const held = `group by (instance, pci_address, pod, ${peers}) (${holders})`;
const ofHeld = (series: string) => `(${held} * on (instance, pci_address) group_left () ${series})`;
const againstPeers = (series: string, operator: string, median = (value: string) => value) =>
  `(${ofHeld(series)} ${operator} on (${peers}) group_left () (${median(`quantile by (${peers}) (0.5, ${ofHeld(series)})`)}))`;

const lag = `clamp_min(1 - ${againstPeers(clock(recently), '/', (median) => `${median} > 0`)}, 0)`;

/** From the least to the most telling. */
const signs = {
  network: againstPeers(
    overCards(retransmits)(recently),
    '>',
    (median) => `${manyRetransmits.times} * ${median} + ${manyRetransmits.plus}`,
  ),
  heat: `${againstPeers(heat(recently), '-')} > ${moreHeatFrom}`,
  clock: `${lag} > ${lowClockFrom}`,
};
// Each sign is a bit, since a cell can show only a number.
const bits = Object.values(signs).map((found, bit) => `(${2 ** bit} + 0 * (${found}) or 0 * ${held})`);
const signWords = {
  type: MappingType.ValueToText,
  options: Object.fromEntries(
    Array.from({ length: 2 ** bits.length }, (_, value) => {
      const names = Object.keys(signs).filter((_, bit) => value & (2 ** bit));
      return [value, value > 0 ? { text: names.reverse().join(', '), color: 'red' } : { text: '–', color: 'text' }];
    }),
  ),
};

const width = (value: number) => ({ id: 'custom.width', value });
const perSecond = [{ id: 'decimals', value: 0 }];
const row = (column: ValueColumn) => ({
  ...column,
  expr: q.numbered(scope, `max by (instance, pci_address, workload) (${q.named(column.expr)})`),
});

const cards = `(${pairs(cardsOfGpus)} and on (instance, pci_address) ${holders})`;
const ofCard = (series: string) => q.numbered(scope, `${cards} * on (instance, nic) group_left () ${series}`);
const upWords = {
  type: MappingType.ValueToText,
  options: { 0: { text: 'down', color: 'red' }, 1: { text: 'up', color: 'green' } },
};

// The palette's next colours are nearly its first.
const lines = 6;
const wholeRange = '[$__range] @ end()';

/** Draws the GPUs at one end of `rank`, chosen once for the whole range. topk alone would choose anew at each step. */
function sideBySide(
  title: string,
  description: string,
  unit: string,
  reading: Reading,
  end: 'lowest' | 'highest',
  rank = reading,
) {
  const whileHeld = `(${reading(`[${q.step}]`)} and on (instance, pci_address) ${holders})`;
  const candidates = `${rank(wholeRange)} and on (instance, pci_address) ${holdersIn((series) => `last_over_time(${series}${wholeRange})`)}`;
  const chosen = `${end === 'lowest' ? 'bottomk' : 'topk'}(${lines}, ${candidates})`;
  return graph(
    title,
    `${description} The ${lines} GPUs with the ${end} ${rank === clock ? 'clock' : 'mean'}, and the median of all.`,
    unit,
    {
      '{{instance}} GPU {{device}}': q.numbered(scope, `${whileHeld} and ${chosen}`),
      Median: `quantile(0.5, ${whileHeld})`,
    },
  )
    .noValue('No job or pod is on a GPU that reports this')
    .dataLinks([seriesToGpu])
    .overrideByName('Median', [
      ...dashed,
      { id: 'color', value: { mode: 'fixed', fixedColor: 'text' } },
      { id: 'links', value: [] },
    ]);
}

const retransmitsAre = 'Packets sent again, ACK timeouts or sequence errors, whichever are most.';
const congestionIs =
  "Congestion notices, ECN marks, pause frames or InfiniBand's ticks of waiting, whichever are most.";

export const job = dashboard('job', {
  title: 'Why is my job slow?',
  description: "A job's or pod's GPUs side by side with their network cards, the outlier first.",
  variables: [
    anyNode,
    ...anyWorkload(scope),
    anyOf('group', 'Group of pods', `amd_workload_pod_info{${scope}, namespace=~"$namespace"}`),
  ],
  annotations: [events.workloadFaultMarks(`${scope}, ${chosenWorkloads}`)],
  panels: [
    table(
      'GPUs, the outlier first',
      `Means over the last five minutes of the time range. Peers are the GPUs of the same job or group of pods, or else of the chosen pods of one namespace. "Outlier" names what sets a GPU apart from them; network means retransmits. "Behind" is how far the clock is below their median, and "Too hot" and "At cap" are the time throttled for each. The last three columns add up the GPU's nearest RDMA cards, which other GPUs may use too. If all GPUs are fully busy at low power with no traffic, the job has probably hung.`,
      [overview.workloadColumn, nodeColumn, { ...gpuColumn, width: 50 }, { ...addressColumn, width: 120 }],
      [
        {
          title: 'Outlier',
          unit: 'none',
          expr: bits.join(' + '),
          style: [...tinted(colours('text')), { id: 'mappings', value: [signWords] }, width(160)],
        },
        {
          title: 'Behind',
          unit: 'percentunit',
          expr: lag,
          style: [...tinted(colours('text', [lowClockFrom, 'red'])), width(90)],
        },
        { title: 'Clock', unit: 'hertz', expr: ofHeld(clock(recently)), style: [width(85)] },
        { title: 'Busy', unit: 'percentunit', expr: ofHeld(q.busy(scope, q.recently)), style: [width(60)] },
        { title: 'Power', unit: 'watt', expr: ofHeld(power(recently)), style: [width(70)] },
        {
          title: 'Too hot',
          unit: 'percentunit',
          expr: ofHeld(heat(recently)),
          style: [...tinted(colours('text', [q.throttledFrom, 'orange'])), width(75)],
        },
        { title: 'At cap', unit: 'percentunit', expr: ofHeld(atCap(recently)), style: [width(70)] },
        { title: 'XGMI', unit: 'Bps', expr: ofHeld(xgmi(recently)), style: [width(95)] },
        { title: 'RDMA', unit: 'Bps', expr: ofHeld(overCards(traffic)(recently)), style: [width(95)] },
        {
          title: 'Retransmits/s',
          unit: 'locale',
          expr: ofHeld(overCards(retransmits)(recently)),
          style: [...perSecond, width(120)],
        },
        {
          title: 'Congestion/s',
          unit: 'locale',
          expr: ofHeld(overCards(congestion)(recently)),
          style: [...perSecond, width(115)],
        },
      ].map(row),
    )
      .noValue('No such job or pod at the end of the time range')
      .sortBy([...sortedBy('Outlier', true), ...sortedBy('Behind', true)])
      .span(24)
      .height(10),

    sideBySide('Graphics clock', 'The slowest GPU sets the pace of a synchronous job.', 'hertz', clock, 'lowest'),
    sideBySide('Power', 'A GPU that waits for its peers is busy, but draws little.', 'watt', power, 'lowest', clock),
    sideBySide('Throttled by heat', 'The share of time throttled by heat or PROCHOT.', 'percentunit', heat, 'highest'),

    sideBySide('Memory in use', memory.meaning, 'bytes', (range) => memory.meanUsed(scope, range), 'highest'),
    sideBySide('XGMI traffic', 'Reads and writes over all links to other GPUs.', 'Bps', xgmi, 'lowest', clock),
    sideBySide('RDMA traffic', "What the GPU's cards sent and received.", 'Bps', overCards(traffic), 'lowest'),
    sideBySide('Retransmits a second', retransmitsAre, 'short', overCards(retransmits), 'highest').span(12),
    sideBySide('Congestion a second', congestionIs, 'short', overCards(congestion), 'highest').span(12),

    table(
      'Network cards',
      "Each GPU's nearest RDMA cards, over the last five minutes of the time range. A card that serves several GPUs has a row for each, and is up if any of its ports is. Flaps are those of the whole time range.",
      [nodeColumn, gpuColumn, addressColumn, { title: 'Card', label: 'nic' }],
      [
        {
          title: 'Link',
          unit: 'none',
          expr: `max by (instance, nic) (amd_rdma_port_up{${scope}})`,
          style: [...tinted(colours('text')), { id: 'mappings', value: [upWords] }],
        },
        { title: 'Speed', unit: 'Bps', expr: overPorts(`amd_rdma_port_speed_bytes_per_second{${scope}}`) },
        {
          title: 'Flaps',
          unit: 'none',
          expr: `round(${overPorts(`increase(amd_rdma_port_flaps_total{${scope}}[$__range])`)})`,
          style: tinted(colours('text', [1, 'orange'])),
        },
        ...Object.entries({ Sent: 'transmit', Received: 'receive' }).map(([title, direction]) => ({
          title,
          unit: 'Bps',
          expr: cardRate('amd_rdma_port_bytes_total', `, direction="${direction}"`)(recently),
        })),
        { title: 'Retransmits/s', unit: 'locale', expr: retransmits(recently), style: perSecond },
        { title: 'Congestion/s', unit: 'locale', expr: congestion(recently), style: perSecond },
      ].map((column) => ({ ...column, expr: ofCard(column.expr) })),
    )
      .noValue('No job or pod is on a GPU with an RDMA card')
      .sortBy(sortedBy('Retransmits/s', true))
      .span(24)
      .height(10),
  ],
});
