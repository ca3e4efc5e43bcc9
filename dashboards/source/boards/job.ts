import { MappingType } from '@grafana/grafana-foundation-sdk/dashboard';
import { dashboard } from '../parts/dashboard';
import * as events from '../parts/events';
import { seriesToGpu } from '../parts/links';
import * as memory from '../parts/memory';
import * as overview from '../parts/overview';
import { colours, dashed, graph } from '../parts/panels';
import * as q from '../parts/queries';
import { recordedOr, recordedVariables, switched } from '../parts/recorded';
import { addressColumn, gpuColumn, nodeColumn, sortedBy, table, tinted, type ValueColumn } from '../parts/tables';
import { anyNode, anyOf, anyWorkload, chosenWorkloads, fromQuery, chosenNodes as scope } from '../parts/variables';

/** The chosen workloads' GPUs, with the label `group`. The series after `or` has none, so it matches only "All". */
function holdersOn(nodes: string) {
  const chosen = `${nodes}, ${chosenWorkloads}, ${q.scheduled}`;
  const groups = `topk by (instance, namespace, pod) (1, amd_workload_pod_info{${nodes}, group=~"$group", group!=""})`;
  const ofGroups = `amd_gpu_workload_info{${chosen}} * on (instance, namespace, pod) group_left (group) ${groups}`;
  return `(${ofGroups} or ignoring (group) amd_gpu_workload_info{${chosen}, group=~"$group"})`;
}
const holders = holdersOn(scope);

/** How many seconds before the end of the time range the chosen workloads last ran. */
function secondsSinceEnd() {
  const ends = (more = '') =>
    `max_over_time(amd_gpu_workload_end_time_seconds{${scope}, ${chosenWorkloads}${more}}[$__range])`;
  // No series has the label `unchosen`, so this selects nothing for "All", which would read every pod.
  const members = `last_over_time(amd_workload_pod_info{${scope}, group=~"$group", unchosen!~"$group"}[$__range])`;
  const lastEnd = `max(${ends(', group=~"$group"')} or ${ends()} and on (instance, namespace, pod) ${members})`;
  // Within a minute of the last node's end, the others have ended too.
  return fromQuery('ended', `group(${holders}) or ceil(time() - ${lastEnd}) + 60 or vector(1)`, '1');
}

/** Evaluates a query at the last time at which the chosen workloads ran. */
const whileRunning = (expr: string) => `last_over_time((${expr})[1s:1s] offset \${ended}s)`;

// The first two are those of AmdGpuStraggler.
const lowClockFrom = 0.15;
const moreHeatFrom = 0.25;
const muchOfTheTime = 0.25;
const manyRetransmits = { times: 10, plus: 10 };

/** Gives the mean of each GPU or card on the nodes, over a window such as `5m`. */
type Reading = (nodes: string, window: string) => string;
const recent = (reading: Reading) => reading(scope, q.recently);

const clock: Reading = (nodes, window) =>
  q.byGpu('avg', `avg_over_time(amd_gpu_clock_hertz{${nodes}, block="gfx"}[${window}])`);
const power: Reading = (nodes, window) => q.byGpu('max', `avg_over_time(amd_gpu_power_watts{${nodes}}[${window}])`);
const throttling =
  (reasons: string): Reading =>
  (nodes, window) =>
    q.byGpu('max', q.throttledByReason(`${nodes}, ${reasons}`, window));
const heat = throttling(q.heat);
const atCap = throttling('reason=~"power|current|node_power"');
const atNodeLimit = throttling('reason="node_power"');
const evicted: Reading = (nodes, window) =>
  q.byGpu('max', `rate(amd_gpu_workload_evicted_seconds_total{${nodes}, ${chosenWorkloads}}[${window}])`);
// The inner max counts a series once even if it is both scraped and pushed.
const xgmi: Reading = (nodes, window) =>
  q.byGpu(
    'sum',
    `max by (instance, pci_address, link, direction) (rate(amd_gpu_xgmi_bytes_total{${nodes}}[${window}]))`,
  );

const overPorts = (series: string) => `sum by (instance, nic) (max by (instance, nic, port, direction) (${series}))`;
/** Of several kinds, the most frequent stands for the port, since one trouble shows in several. */
const cardRate =
  (counter: string, more = ''): Reading =>
  (nodes, window) =>
    overPorts(`rate(${counter}{${nodes}${more}}[${window}])`);
const traffic = cardRate('amd_rdma_port_bytes_total');
const retransmits = cardRate('amd_rdma_port_errors_total', ', kind=~"retransmit|ack_timeout|sequence_error"');
const congestion = cardRate('amd_rdma_port_congestion_total');

const cardsOfGpus = (nodes: string) => `group by (instance, pci_address, nic) (amd_gpu_nic_info{${nodes}})`;
const overCards =
  (reading: Reading): Reading =>
  (nodes, window) =>
    q.byGpu('sum', `${cardsOfGpus(nodes)} * on (instance, nic) group_left () ${reading(nodes, window)}`);

const flapsInRange = [
  `sum_over_time(port:amd_rdma_port_flaps:increase2m{${switched(scope)}}[$__range])`,
  `increase(amd_rdma_port_flaps_total{${switched(scope)}}[$__range])`,
  `0 * last_over_time(amd_rdma_port_flaps_total{${scope}}[${q.recently}])`,
].join(' or ');

// A namespace's pods that have no group are peers too, since the exporter may not be watching the pods.
const peers = 'namespace, group, job_id, job_user';
const held = `group by (instance, pci_address, pod, ${peers}) (${holders})`;
const ofHeld = (series: string) => `(${held} * on (instance, pci_address) group_left () ${series})`;
const againstPeers = (series: string, operator: string, median = (value: string) => value) =>
  `(${ofHeld(series)} ${operator} on (${peers}) group_left () (${median(`quantile by (${peers}) (0.5, ${ofHeld(series)})`)}))`;

const lag = `clamp_min(1 - ${againstPeers(recent(clock), '/', (median) => `${median} > 0`)}, 0)`;

/** From the least to the most telling. */
const signs = {
  network: againstPeers(
    recent(overCards(retransmits)),
    '>',
    (median) => `${manyRetransmits.times} * ${median} + ${manyRetransmits.plus}`,
  ),
  'node power': `${ofHeld(recent(atNodeLimit))} > ${muchOfTheTime}`,
  heat: `${againstPeers(recent(heat), '-')} > ${moreHeatFrom}`,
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
  expr: whileRunning(q.numbered(scope, `max by (instance, pci_address, workload) (${q.named(column.expr)})`)),
});

const cards = whileRunning(q.numbered(scope, `${cardsOfGpus(scope)} and on (instance, pci_address) ${holders}`));
const ofCard = (series: string) => `${cards} * on (instance, nic) group_left () ${series}`;
const upWords = {
  type: MappingType.ValueToText,
  options: { 0: { text: 'down', color: 'red' }, 1: { text: 'up', color: 'green' } },
};

// The palette's next colours are nearly its first.
const lines = 6;

/** A reading of each GPU while a chosen workload holds it. */
function whileHeld(rule: string, reading: Reading, more = '') {
  const nodes = switched(scope);
  const raw = () => `${reading(nodes, q.step)} and on (instance, pci_address) ${holdersOn(nodes)}`;
  const chosen = `${scope}, ${chosenWorkloads}, group=~"$group"${more}`;
  return `max by (instance, pci_address, device) ${recordedOr(rule, chosen, () => q.numbered(nodes, raw()))}`;
}

const poolWhileHeld = (pool: string) =>
  whileHeld(
    'holder_pool:amd_gpu_memory_used_bytes:max',
    (nodes) => q.byGpu('max', `amd_gpu_memory_used_bytes{${nodes}, pool="${pool}"}`),
    `, pool="${pool}"`,
  );

const overTime = {
  clock: whileHeld('holder:amd_gpu_clock_hertz:avg4m', clock),
  power: whileHeld('holder:amd_gpu_power_watts:avg4m', power),
  heat: whileHeld('holder:amd_gpu_heat_throttled:ratio4m', heat),
  memory: `sum without (pool) ${memory.ownPools(scope, poolWhileHeld)}`,
  xgmi: whileHeld('holder:amd_gpu_xgmi_bytes:rate4m', xgmi),
  traffic: whileHeld('holder:amd_rdma_bytes:rate4m', overCards(traffic)),
  retransmits: whileHeld('holder:amd_rdma_retransmits:rate4m', overCards(retransmits)),
  congestion: whileHeld('holder:amd_rdma_congestion:rate4m', overCards(congestion)),
};

/** Draws the GPUs at one end of `rank`, chosen once for the whole range. topk alone would choose anew at each step. */
function sideBySide(
  title: string,
  description: string,
  unit: string,
  reading: string,
  end: 'lowest' | 'highest',
  rank = reading,
) {
  const chosen = `${end === 'lowest' ? 'bottomk' : 'topk'}(${lines}, avg_over_time((${rank})${q.sampledOverRange}))`;
  return graph(
    title,
    `${description} The ${lines} GPUs with the ${end} ${rank === overTime.clock ? 'clock' : 'mean'}, and the median of all.`,
    unit,
    {
      '{{instance}} GPU {{device}}': `${reading} and ${chosen}`,
      Median: `quantile(0.5, ${reading})`,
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
    secondsSinceEnd(),
    ...recordedVariables,
  ],
  annotations: [events.workloadFaultMarks(`${scope}, ${chosenWorkloads}`)],
  panels: [
    table(
      'GPUs, the outlier first',
      `Means over the last five minutes in which the chosen workloads ran, within the time range. Peers are the GPUs of the same job or group of pods, or else of the chosen pods of one namespace. "Outlier" names what sets a GPU apart from them; network means retransmits, and node power that the node's own limit holds it back. "Behind" is how far the clock is below their median, and "Too hot" and "At cap" are the time throttled for each. "Evicted" is the time for which the driver took the job's queues off the GPU. The last three columns add up the GPU's nearest RDMA cards, which other GPUs may use too. If all GPUs are fully busy at low power with no traffic, the job has probably hung.`,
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
        { title: 'Clock', unit: 'hertz', expr: ofHeld(recent(clock)), style: [width(85)] },
        { title: 'Busy', unit: 'percentunit', expr: ofHeld(q.busy(scope, q.recently)), style: [width(60)] },
        { title: 'Power', unit: 'watt', expr: ofHeld(recent(power)), style: [width(70)] },
        {
          title: 'Too hot',
          unit: 'percentunit',
          expr: ofHeld(recent(heat)),
          style: [...tinted(colours('text', [q.throttledFrom, 'orange'])), width(75)],
        },
        { title: 'At cap', unit: 'percentunit', expr: ofHeld(recent(atCap)), style: [width(70)] },
        { title: 'Evicted', unit: 'percentunit', expr: ofHeld(recent(evicted)), style: [width(75)] },
        { title: 'XGMI', unit: 'Bps', expr: ofHeld(recent(xgmi)), style: [width(95)] },
        { title: 'RDMA', unit: 'Bps', expr: ofHeld(recent(overCards(traffic))), style: [width(95)] },
        {
          title: 'Retransmits/s',
          unit: 'locale',
          expr: ofHeld(recent(overCards(retransmits))),
          style: [...perSecond, width(120)],
        },
        {
          title: 'Congestion/s',
          unit: 'locale',
          expr: ofHeld(recent(overCards(congestion))),
          style: [...perSecond, width(115)],
        },
      ].map(row),
    )
      .noValue('No such job or pod was reported in the time range')
      .sortBy([...sortedBy('Outlier', true), ...sortedBy('Behind', true)])
      .span(24)
      .height(10),

    sideBySide(
      'Graphics clock',
      'The slowest GPU sets the pace of a synchronous job.',
      'hertz',
      overTime.clock,
      'lowest',
    ),
    sideBySide(
      'Power',
      'A GPU that waits for its peers is busy, but draws little.',
      'watt',
      overTime.power,
      'lowest',
      overTime.clock,
    ),
    sideBySide(
      'Throttled by heat',
      'The share of time throttled by heat or PROCHOT.',
      'percentunit',
      overTime.heat,
      'highest',
    ),

    sideBySide('Memory in use', memory.meaning, 'bytes', overTime.memory, 'highest'),
    sideBySide(
      'XGMI traffic',
      'Reads and writes over all links to other GPUs.',
      'Bps',
      overTime.xgmi,
      'lowest',
      overTime.clock,
    ),
    sideBySide('RDMA traffic', "What the GPU's cards sent and received.", 'Bps', overTime.traffic, 'lowest'),
    sideBySide('Retransmits a second', retransmitsAre, 'short', overTime.retransmits, 'highest').span(12),
    sideBySide('Congestion a second', congestionIs, 'short', overTime.congestion, 'highest').span(12),

    table(
      'Network cards',
      "Each GPU's nearest RDMA cards, over the same five minutes. A card that serves several GPUs has a row for each, and is up if any of its ports is. Flaps are those of the whole time range.",
      [nodeColumn, gpuColumn, addressColumn, { title: 'Card', label: 'nic' }],
      [
        {
          title: 'Link',
          unit: 'none',
          expr: whileRunning(`max by (instance, nic) (amd_rdma_port_up{${scope}})`),
          style: [...tinted(colours('text')), { id: 'mappings', value: [upWords] }],
        },
        {
          title: 'Speed',
          unit: 'Bps',
          expr: whileRunning(overPorts(`amd_rdma_port_speed_bytes_per_second{${scope}}`)),
        },
        {
          title: 'Flaps',
          unit: 'none',
          expr: `round(${overPorts(flapsInRange)})`,
          style: tinted(colours('text', [1, 'orange'])),
        },
        ...Object.entries({ Sent: 'transmit', Received: 'receive' }).map(([title, direction]) => ({
          title,
          unit: 'Bps',
          expr: whileRunning(recent(cardRate('amd_rdma_port_bytes_total', `, direction="${direction}"`))),
        })),
        { title: 'Retransmits/s', unit: 'locale', expr: whileRunning(recent(retransmits)), style: perSecond },
        { title: 'Congestion/s', unit: 'locale', expr: whileRunning(recent(congestion)), style: perSecond },
      ].map((column) => ({ ...column, expr: ofCard(column.expr) })),
    )
      .noValue('No RDMA card is reported for these GPUs')
      .sortBy(sortedBy('Retransmits/s', true))
      .span(24)
      .height(10),
  ],
});
