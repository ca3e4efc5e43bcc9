// Fault events, as tables and as annotations. Prometheus has their counts; `amd-exporter events` has the details.
import { AnnotationQueryBuilder } from '@grafana/grafana-foundation-sdk/dashboard';
import * as q from './queries';
import { sortedBy, table, words, type LabelColumn } from './tables';
import { datasource } from './variables';

/** The kinds of event by usual cause, as in docs/metrics.md. Any other kind is the hardware's. */
export const kindsByCause = {
  application: 'page_fault|illegal_command|shader_error|ring_timeout|queue_reset',
  unknown: 'hang|display_hang|preemption_failed|firmware_timeout|gpu_reset|recovery_disabled|driver_lost',
};

/** These can go on for hours, and would cover every graph in marks. */
const routine = 'ecc_correctable|thermal_throttle';

/**
 * How much each counter rose in the window. increase() extrapolates, so it serves only across a reset. It also misses
 * the events before a series' first sample, such as a short job's.
 */
function rise(counter: string, window: string) {
  const range = `${counter}[${window}]`;
  const last = `last_over_time(${range})`;
  const before = `last_over_time(${counter}[1h] offset ${window})`;
  return `(round(increase(${range})) > 0 and resets(${range}) > 0 or ${last} - ${before} >= 0 or ${last}) > 0`;
}

function withCause(series: string) {
  return Object.entries(kindsByCause).reduce(
    (inner, [cause, kinds]) => `label_replace(${inner}, "cause", "${cause}", "event", "${kinds}")`,
    `label_replace(${series}, "cause", "hardware", "", "")`,
  );
}

/** The events of GPUs, and those that name none. A scope that chooses one GPU leaves the latter out. */
function ofGpus(scope: string, window: string) {
  const rises = ['amd_gpu_events_total', 'amd_driver_events_total'].map((name) => rise(`${name}{${scope}}`, window));
  return `label_replace(${rises.join(' or ')}, "event", "$1", "kind", "(.+)")`;
}

/** A program's fault is charged to one container or partition. Any other is charged to all, and must count once. */
function ofWorkloads(scope: string, window: string) {
  const by = (aggregate: string, match: string) => {
    const counter = `amd_gpu_workload_events_total{${scope}, event${match}"${kindsByCause.application}"}`;
    return `${aggregate} by (instance, pci_address, device, owner, workload, event) (${q.named(rise(counter, window))})`;
  };
  return `${by('sum', '=~')} or ${by('max', '!~')}`;
}

function eventTable(title: string, description: string, where: LabelColumn[], events: string) {
  const labels = [
    ...where,
    { title: 'Event', label: 'event' },
    { title: 'Usual cause', label: 'cause', width: 130, style: words({ hardware: 'red', unknown: 'orange' }) },
  ];
  const by = labels.map(({ label }) => label).join(', ');
  return table(title, `${description} "amd-exporter events" on the node has the times and details.`, labels, [
    {
      title: 'Count',
      unit: 'none',
      expr: `topk by (cause) (50, sum by (${by}) (${withCause(events)}))`,
      style: [{ id: 'custom.width', value: 80 }],
    },
  ]).sortBy(sortedBy('Usual cause', true));
}

export const gpuEvents = (scope: string, where: LabelColumn[]) =>
  eventTable(
    'Events',
    'The fault events in the time range, up to 50 rows for each cause.',
    where,
    ofGpus(scope, '$__range'),
  ).noValue('No events');

export const workloadEvents = (scope: string, where: LabelColumn[]) =>
  eventTable(
    'Faults by workload',
    'The fault events that hit a workload in the time range, even if it has ended since, up to 50 rows for each cause.',
    where,
    ofWorkloads(scope, '$__range'),
  ).noValue('No faults');

function annotation(name: string, colour: string, labels: string, text: string, events: string) {
  return new AnnotationQueryBuilder()
    .name(name)
    .datasource(datasource)
    .iconColor(colour)
    .expr(`sum by (instance, pci_address, device, ${labels}) (${events})`)
    .step('1m')
    .titleFormat('{{event}}')
    .textFormat(text);
}

const gpuName = '{{instance}} {{pci_address}}';

export const gpuFaultMarks = (scope: string) =>
  annotation(
    'GPU faults',
    'red',
    'event',
    gpuName,
    ofGpus(`${scope}, kind!~"${kindsByCause.application}|${routine}"`, '$__interval'),
  );

export const applicationFaultMarks = (scope: string) =>
  annotation(
    'Application faults',
    'orange',
    'event',
    gpuName,
    ofGpus(`${scope}, kind=~"${kindsByCause.application}"`, '$__interval'),
  );

export const workloadFaultMarks = (scope: string) =>
  annotation(
    'Faults',
    'red',
    'event, owner, workload',
    `{{owner}} {{workload}} on ${gpuName}`,
    ofWorkloads(`${scope}, event!~"${routine}"`, '$__interval'),
  );
