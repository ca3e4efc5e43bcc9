import { dashboard } from '../parts/dashboard';
import * as events from '../parts/events';
import { link, ofRow } from '../parts/links';
import { alarm, graph, stat } from '../parts/panels';
import * as q from '../parts/queries';
import { actionColumn, addressColumn, gpuColumn, nodeColumn, sortedBy, table, words } from '../parts/tables';
import { anyNode, chosenNodes as scope } from '../parts/variables';
import { oddSettings, oddVersions } from '../parts/versions';

const rangeStart = '(time() - $__range_s)';
const nodesWithGpus = `group by (instance) (amd_node_gpus_expected{${scope}} > 0)`;
const nodeDays = `sum_over_time(count(${nodesWithGpus})[$__range:${q.sampleStep}]) * $__interval_ms / 86400000`;
/** A figure is 0 only if some node has reported its health. */
const orZero = (figure: string) => `(${figure} or 0 * ${nodeDays})`;

// An outage's check and incident can be completed after its start.
const outage = 'instance, pci_address, serial, at';
const starts = (labels: string, more = '') =>
  `max by (${labels}) (max_over_time(amd_gpu_outage_start_time_seconds{${scope}${more}}[$__range]))`;

function hoursLost(more = '') {
  const seconds = `max by (${outage}) (max_over_time(amd_gpu_outage_duration_seconds{${scope}${more}}[$__range]))`;
  return `((${seconds} - clamp_min(${rangeStart} - ${starts(outage, more)}, 0) > 0) / 3600)`;
}

const crashes = `max_over_time(amd_gpu_recent_event_time_seconds{${scope}, incident!=""}[$__range])`;
const failures = `group by (instance, incident) ((${starts('instance, incident', ', incident!=""')} or ${crashes}) >= ${rangeStart})`;
const ofCard = ', blames="card", serial!=""';
const cardFailures = `(${starts('instance, serial, incident', ofCard)} >= ${rangeStart})`;

// A repaired GPU's outage stays on the page for a few minutes.
const unfitSince = `topk by (instance, pci_address) (1, amd_gpu_outage_start_time_seconds{${scope}}) and on (instance, pci_address) amd_gpu_healthy{${scope}} == 0`;

// As in the finding of `report --job`: src/report/finding.rs.
const dyingSeconds = 900;
const harmless =
  'ecc_correctable|ecc_deferred|page_retired|bad_page_warning|thermal_throttle|nic_slow|pcie_error|display_hang';
const workload = 'instance, namespace, pod, job_id';

/** The time of the last fault of a cause that hit each pod or job on each node. */
function lastFault(cause: string) {
  const faults = `${scope}, cause="${cause}", event!~"${harmless}"`;
  const hits = `max_over_time(amd_gpu_workload_recent_events{${faults}, ${q.scheduled}}[$__range])`;
  return `topk by (${workload}) (1, (${hits} > bool 0) * on (${events.alike}) group_left () ${events.eventTimes(faults)})`;
}

const ends = `max_over_time(amd_gpu_workload_end_time_seconds{${scope}, ${q.scheduled}}[$__range])`;
const endsNear = (cause: string) =>
  `abs(${ends} - on (${workload}) group_left (event, cause) ${lastFault(cause)}) < ${dyingSeconds}`;
// A reset of unknown cause follows the hardware's fault, which tells more.
const nearFault = `${endsNear('hardware')} or on (${workload}) ${endsNear('unknown')}`;
/** The time of each such end, with its fault. */
const endedByFault = `(0 * (${nearFault}) + ignoring (event, cause) group_left () ${ends})`;

const reporting = `amd_exporter_build_info{${scope}}`;
const lastSeen = `max by (instance) (max_over_time(timestamp(${reporting})[$__range:${q.sampleStep}]))`;
const silentSince = `(${lastSeen} unless on (instance) ${reporting})`;

const serialColumn = { title: 'Serial', label: 'serial', width: 150 };
const narrow = (width: number) => [{ id: 'custom.width', value: width }];
const oneDecimal = [{ id: 'decimals', value: 1 }];
const failuresByCard = `count by (serial) (${cardFailures})`;

export const reliability = dashboard('reliability', {
  title: 'Reliability',
  description: 'What is unfit, what fails most, what that cost, and which nodes are unlike their peers.',
  variables: [anyNode],
  lookBack: '7d',
  panels: [
    alarm(
      'Unfit now',
      'GPUs that are unfit for work and need a person. One that only waits for its driver or a reset does not count.',
      'red',
      `count(${unfitSince}) or 0 * count(${nodesWithGpus})`,
    ).span(4),
    alarm(
      'Silent nodes',
      'Nodes that reported in the time range and no longer do. Their GPUs may be unfit too.',
      'red',
      `count(${silentSince}) or 0 * count(${reporting})`,
    ).span(4),
    stat(
      'Hardware failures',
      'Failures that began in the time range: a GPU that became unfit by a fault of the hardware, or a node that went down under a job. All that fails on a node within an hour is one failure. Planned work is none.',
      'none',
      orZero(`count(${failures})`),
    ).span(4),
    stat(
      'Per 1,000 node-days',
      'Those failures, over the time for which nodes with GPUs reported.',
      'none',
      `1000 * ${orZero(`count(${failures})`)} / (${nodeDays})`,
    )
      .decimals(2)
      .span(4),
    stat(
      'GPU-hours lost',
      'The time within the range for which GPUs were unfit and needed a person. The sound GPUs of a drained node do not count. The time for which a node was off is added when it returns.',
      'none',
      orZero(`sum(${hoursLost()})`),
    ).span(4),
    stat(
      'Jobs ended by faults',
      `Jobs and pods that ended within ${dyingSeconds / 60} minutes of a fault that hit them. A program's own faults and an operator's resets do not count.`,
      'none',
      orZero(`count(group by (namespace, pod, job_id) (${endedByFault}))`),
    ).span(4),

    table(
      'Unfit GPUs',
      '"amd-exporter check" on the node has the figures, and "amd-exporter capture --for-support" packs them for the vendor.',
      [nodeColumn, gpuColumn, addressColumn, serialColumn, { title: 'Why', label: 'check' }, actionColumn],
      [
        {
          title: 'Since',
          unit: 'dateTimeAsIso',
          expr: q.withAction(scope, `1000 * max by (instance, pci_address, device, serial, check) (${unfitSince})`),
        },
      ],
    )
      .noValue('No GPU is reported unfit')
      .sortBy(sortedBy('Since'))
      .span(17)
      .height(5),
    table(
      'Gone silent',
      'Each of the silent nodes, such as one that is off for its repair.',
      [{ title: 'Node', label: 'instance' }],
      [{ title: 'Last seen about', unit: 'dateTimeAsIso', expr: `1000 * ${silentSince}` }],
    )
      .noValue('No node has gone silent')
      .span(7)
      .height(5),

    table(
      'Nodes that fail most',
      'Each node that had a hardware failure or an unfit GPU in the time range.',
      [nodeColumn],
      [
        { title: 'Failures', unit: 'none', expr: `count by (instance) (${failures})` },
        {
          title: 'GPU-hours lost',
          unit: 'none',
          expr: `sum by (instance) (${hoursLost()})`,
          style: oneDecimal,
        },
      ],
    )
      .noValue('No node reported a hardware failure')
      .sortBy(sortedBy('Failures', true))
      .span(9)
      .height(7),
    table(
      'Cards that fail most',
      'Each card that the evidence blamed in the time range. A card is followed by its serial from node to node. One without a serial counts only for its node.',
      [serialColumn, { ...nodeColumn, title: 'Now in' }, addressColumn],
      [
        {
          title: 'Failures',
          unit: 'none',
          expr: `${failuresByCard} * on (serial) group_left (instance, pci_address) group by (serial, instance, pci_address) (topk by (serial) (1, timestamp(amd_gpu_info{${scope}}))) or on (serial) ${failuresByCard}`,
          style: narrow(90),
        },
        {
          title: 'In nodes',
          unit: 'none',
          expr: `count by (serial) (group by (serial, instance) (${cardFailures}))`,
          style: narrow(90),
        },
        {
          title: 'GPU-hours lost',
          unit: 'none',
          expr: `sum by (serial) (${hoursLost(ofCard)})`,
          style: [...oneDecimal, ...narrow(130)],
        },
      ],
    )
      .noValue('No card was blamed for a failure')
      .sortBy(sortedBy('Failures', true))
      .span(15)
      .height(7),

    table(
      'Jobs that faults ended',
      'The last 100 of those jobs and pods, with the node and the fault. "amd-exporter report --job" has the whole story.',
      [
        { title: 'Namespace or user', label: 'owner' },
        { title: 'Job', label: 'job_id', link: link('Why is it slow?', 'job', { job_id: ofRow('job_id') }) },
        { title: 'Pod', label: 'pod', link: link('Why is it slow?', 'job', { pod: ofRow('pod') }) },
        nodeColumn,
        { title: 'Fault', label: 'event' },
        { title: 'Usual cause', label: 'cause', style: words({ hardware: 'red', unknown: 'orange' }) },
      ],
      [
        {
          title: 'Ended',
          unit: 'dateTimeAsIso',
          expr: `topk(100, 1000 * max by (instance, owner, job_id, pod, event, cause) (${q.withOwner(endedByFault)}))`,
        },
      ],
    )
      .noValue('No job or pod was reported to end with a fault')
      .sortBy(sortedBy('Ended', true))
      .span(24)
      .height(7),

    'Unlike their peers',
    oddSettings(scope).span(24).height(6),
    oddVersions(scope).span(24).height(6),

    'Over time',
    graph('Unfit GPUs over time', 'How many GPUs needed a person.', 'none', {
      Unfit: `count(${q.byGpu('group', `amd_gpu_outage_start_time_seconds{${scope}}`)}) or 0 * count(${nodesWithGpus})`,
    })
      .overrideByName('Unfit', [{ id: 'color', value: { mode: 'fixed', fixedColor: 'red' } }])
      .decimals(0)
      .span(12),
    graph('GPUs by driver', 'A change in the failures may follow an upgrade.', 'none', {
      '{{driver_version}}': `count by (driver_version) (group by (instance, pci_address, driver_version) (amd_gpu_info{${scope}, driver_version!=""}))`,
    })
      .noValue('No driver version is reported')
      .decimals(0)
      .span(12),
  ],
});
