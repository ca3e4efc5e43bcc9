// What an empty panel says. Its text is true whatever the cause, and its description names the settings that may be off.
import type { Panel } from '@grafana/grafana-foundation-sdk/dashboard';

interface Reason {
  /** Matches the start of a selector, after `amd_`. */
  metrics: string;
  /** Its group of --metrics. */
  group: string;
  /** A panel's own text takes the place of this. */
  lacks: string;
  /** The same for a stat, which has room for a few words. */
  briefly?: string;
  /** What it needs besides its group. */
  needs?: string;
}

const hsmp = 'Needs the HSMP driver, and in a pod maybe its device (chart: features.hsmp).';
const noEpyc = 'No EPYC reports this';

/** The first row that matches counts. */
// prettier-ignore
const reasons: Reason[] = [
  { metrics: 'gpu_pmc_', group: 'counters', lacks: 'This is not counted (see "Counting")', briefly: 'Not counted' },
  { metrics: 'gpu_(workload_)?recent_event', group: 'events', lacks: 'No events were reported', briefly: 'No data',
    needs: 'Most events need --events.kernel-log (chart: features.events).' },
  { metrics: 'gpu_workload_(memory_bytes|engine)', group: 'workload', lacks: 'No process is seen to use a GPU',
    needs: 'Needs --workload.processes (chart: features.processes).' },
  { metrics: 'gpu_workload', group: 'workload', lacks: 'No workloads are reported', briefly: 'None seen',
    needs: 'Pods need --workload.kubelet-socket (chart: features.pods). The rest need --workload.processes (chart: features.processes) or the Slurm prolog.' },
  { metrics: 'gpu_health|gpu_outage|node_gpus', group: 'health', lacks: 'No node reports its health', briefly: 'No data' },
  { metrics: 'gpu_engine_busy_seconds', group: 'busy', lacks: 'This GPU reports no XCCs' },
  { metrics: 'gpu_engine_busy_ratio.*vcn', group: 'vcn_activity', lacks: 'This GPU reports no video engine' },
  { metrics: 'gpu_(engine_)?busy', group: 'busy', lacks: 'The GPU reports no activity' },
  { metrics: 'gpu_clock', group: 'clock', lacks: 'The GPU reports no clock' },
  { metrics: 'gpu_engine_throttled', group: 'throttle', lacks: 'This GPU reports no throttling of XCCs' },
  { metrics: 'gpu_throttle_ticks', group: 'throttle', lacks: 'Only a Strix or later APU reports this' },
  { metrics: 'gpu_throttle', group: 'throttle', briefly: 'Not timed',
    lacks: 'The GPU reports no time throttled (for an APU, see "APU throttling" on the GPU dashboard)' },
  { metrics: 'gpu_temperature_limit', group: 'temp', lacks: 'The GPU reports no temperature limit', briefly: 'No limit' },
  { metrics: 'gpu_temperature', group: 'temp', lacks: 'The GPU reports no temperature' },
  { metrics: 'gpu_memory_traffic', group: 'busy', lacks: 'Only a Strix or later APU reports this' },
  { metrics: 'gpu_block_power', group: 'power', lacks: 'Only a Strix or later APU reports this' },
  { metrics: 'node_power', group: 'power', lacks: 'Only a node of MI350s or later reports its power' },
  { metrics: 'gpu_power', group: 'power', lacks: 'The GPU reports no power' },
  { metrics: 'gpu_voltage', group: 'power', lacks: 'This GPU reports no voltage' },
  { metrics: 'gpu_fan', group: 'fan', lacks: 'This GPU reports no fan of its own' },
  { metrics: 'gpu_memory', group: 'mem_usage', lacks: 'The GPU does not report memory in use (an MI300A does not)' },
  { metrics: 'gpu_(ecc|retired)', group: 'ecc', lacks: 'The GPU reports no ECC' },
  { metrics: 'gpu_pcie', group: 'pcie', lacks: 'The GPU does not report this PCIe reading' },
  { metrics: 'gpu_xgmi', group: 'xgmi', lacks: 'The GPU reports no XGMI traffic' },
  { metrics: 'rdma_|gpu_nic', group: 'rdma', lacks: 'No RDMA card reports this' },
  { metrics: 'cpu_socket_energy', group: 'cpu_power', lacks: noEpyc,
    needs: 'Only root can read the energy.' },
  { metrics: 'cpu_socket_temperature', group: 'cpu_power', lacks: noEpyc, needs: 'Needs the k10temp driver.' },
  { metrics: 'cpu_socket_', group: 'cpu_power', lacks: noEpyc, needs: hsmp },
];

/** The reason for the first metric of a query that can be switched off, which is what the query is about. */
function reasonFor(expr: string): Reason | undefined {
  return (expr.match(/(?<!:)\bamd_[^}]+/g) ?? [])
    .map((selector) => reasons.find(({ metrics }) => new RegExp(`^amd_(${metrics})`).test(selector)))
    .find((reason) => reason !== undefined);
}

function settings({ group, needs }: Reason) {
  const off =
    group === 'counters'
      ? '--counters is off (chart: features.counters)'
      : `--metrics leaves out ${group} (chart: config.metrics)`;
  return [`It is also empty if ${off}.`, needs].join(' ').trim();
}

/** What the later queries of a table need, since an empty column has no room for a text. */
function aboutParts(parts: Reason[]) {
  if (parts.length === 0) return '';
  const groups = [...new Set(parts.map(({ group }) => group))].join(', ');
  const needs = new Set(parts.map(({ needs }) => needs));
  return [
    `A column is empty if the hardware lacks the reading, or --metrics leaves out its group: ${groups}.`,
    ...needs,
  ]
    .filter(Boolean)
    .join(' ');
}

/** Completes the panel's text for "no data". */
export function explained(panel: Panel): Panel {
  const [first, ...later] = (panel.targets ?? []).map((target) =>
    reasonFor('expr' in target ? String(target.expr) : ''),
  );
  const { defaults = {}, overrides = [] } = panel.fieldConfig ?? {};
  const usual = panel.type === 'stat' ? first && (first.briefly ?? 'No reading') : first?.lacks;
  const columns = later.filter((reason): reason is Reason => reason !== undefined && reason !== first);
  const more = [first && settings(first), panel.type === 'table' && aboutParts(columns)];
  return {
    ...panel,
    description: [panel.description, ...more].filter(Boolean).join('\n\n'),
    fieldConfig: { overrides, defaults: { ...defaults, noValue: defaults.noValue ?? usual ?? 'No node reports' } },
  };
}
