// Fault events, as tables and as annotations. Prometheus has their counts; `amd-exporter events` has the details.
import { AnnotationQueryBuilder } from '@grafana/grafana-foundation-sdk/dashboard';
import * as q from './queries';
import { sortedBy, table, words, type LabelColumn } from './tables';
import { datasource } from './variables';

/** These can go on for hours, and would cover every graph in marks. */
const routine = 'ecc_correctable|thermal_throttle';

/** The exporter serves the events that are alike for a few minutes, as one series. These tell such series apart. */
export const alike = 'instance, pci_address, event, cause, at';

/** The time of the events in the time range. Those that waited out a gap in the scrapes may be older. */
export const eventTimes = (scope: string) =>
  `(max by (${alike}) (max_over_time(amd_gpu_recent_event_time_seconds{${scope}}[$__range])) >= time() - $__range_s)`;

const inRange = (series: string, nodes: string) =>
  `max_over_time(${series}[$__range]) and on (${alike}) ${eventTimes(nodes)}`;

/** Each series in the step in which it appears. */
const appearing = (series: string) =>
  `max_over_time(${series}[$__interval]) unless last_over_time(${series}[5m] offset $__interval)`;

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
      expr: `topk by (cause) (50, sum by (${by}) (${events}))`,
      style: [{ id: 'custom.width', value: 80 }],
    },
  ]).sortBy(sortedBy('Usual cause', true));
}

export const gpuEvents = (scope: string, where: LabelColumn[]) =>
  eventTable(
    'Events',
    'The fault events in the time range, up to 50 rows for each cause.',
    where,
    `max by (${alike}, device) (${inRange(`amd_gpu_recent_events{${scope}}`, scope)})`,
  ).noValue('No events were reported');

export const workloadEvents = (nodes: string, owners: string, where: LabelColumn[]) =>
  eventTable(
    'Faults by workload',
    'The fault events that hit a workload in the time range, even if it has ended since, up to 50 rows for each cause.',
    where,
    `max by (${alike}, device, owner, workload) (${q.named(inRange(`amd_gpu_workload_recent_events{${nodes}, ${owners}}`, nodes))})`,
  ).noValue('No faults were reported');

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
    appearing(`amd_gpu_recent_events{${scope}, cause!="application", event!~"${routine}"}`),
  );

export const applicationFaultMarks = (scope: string) =>
  annotation(
    'Application faults',
    'orange',
    'event',
    gpuName,
    appearing(`amd_gpu_recent_events{${scope}, cause="application"}`),
  );

export const workloadFaultMarks = (scope: string) =>
  annotation(
    'Faults',
    'red',
    'event, owner, workload',
    `{{owner}} {{workload}} on ${gpuName}`,
    q.named(appearing(`amd_gpu_workload_recent_events{${scope}, event!~"${routine}"}`)),
  );
