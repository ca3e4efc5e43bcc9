// PromQL that several dashboards share. `scope` is a list of label matchers.
// A GPU is its node and PCI address. Its number can change, so `numbered` adds that last, for display.

export const idleBelow = 0.05;
export const hotWithinDegrees = 10;
export const throttledFrom = 0.1;

/** The window of a graph's rates. */
export const step = '$__rate_interval';
/** The window of a present value. It holds several pushes at OTLP's default interval. */
export const recently = '5m';
/** The distance between the samples of a mean over the time range. It grows with the range, which bounds the cost. */
export const sampleStep = '${__interval_ms}ms';

/** Samples of the whole time range, for a graph that chooses its lines once. */
export const sampledOverRange = `[$__range:${sampleStep}] @ end()`;

export const byGpu = (aggregate: string, series: string) => `${aggregate} by (instance, pci_address) (${series})`;

/** Adds labels from each GPU's newest series of `source`. A pushed series lingers beside the one that replaced it. */
export function withLabels(series: string, labels: string, source: string) {
  const newest = `topk by (instance, pci_address) (1, timestamp(${source}))`;
  return `(${series}) * on (instance, pci_address) group_left (${labels}) group by (instance, pci_address, ${labels}) (${newest})`;
}

export const numbered = (scope: string, series: string) => withLabels(series, 'device', `amd_gpu_up{${scope}}`);

export const missing = (scope: string) => `amd_gpu_health_problem{${scope}, check=~"vanished|no_driver"}`;
export const unlessMissing = (scope: string, series: string) =>
  `(${series}) unless on (instance, pci_address) ${missing(scope)}`;

/** The GPUs that have series, missing ones included. */
export const known = (scope: string) => byGpu('group', `amd_gpu_up{${scope}}`);
export const present = (scope: string) => unlessMissing(scope, known(scope));

export const missingByNode = (scope: string) => `max by (instance) (amd_node_gpus_missing{${scope}})`;

/** For each node that has any: the expected GPUs that have no series. */
export function neverSeen(scope: string) {
  const expected = `max by (instance) (amd_node_gpus_expected{${scope}})`;
  return `(${expected} - count by (instance) (${known(scope)}) or ${expected}) > 0 and ${missingByNode(scope)} > 0`;
}

/** The exact average where the GPU has an accumulator, else that of the samples. A sleeping GPU has neither. */
export function busy(scope: string, window: string, block = 'gfx') {
  const selector = `{${scope}, block="${block}"}[${window}]`;
  // Each number that the GPU had covers a part of the window.
  const counted = byGpu('sum', `max by (instance, pci_address, device) (rate(amd_gpu_busy_seconds_total${selector}))`);
  const sampled = byGpu('max', `avg_over_time(amd_gpu_busy_ratio${selector})`);
  const asleep = byGpu('max', `0 * (amd_gpu_suspended{${scope}} == 1)`);
  return `clamp_max(${counted} or ${sampled} or ${asleep}, 1)`;
}

export function throttledByReason(scope: string, window: string) {
  const counted = `rate(amd_gpu_throttled_seconds_total{${scope}}[${window}])`;
  const sampled = `avg_over_time(amd_gpu_throttle_active{${scope}}[${window}])`;
  return `clamp_max(max by (instance, pci_address, reason) (${counted} or ${sampled}), 1)`;
}

/** Not power or current: a healthy GPU at full load sits at those limits. */
export const heat = 'reason=~".*thermal|prochot"';

/** Reasons overlap, so the largest stands for the GPU; a sum could pass 100 %. */
export const throttled = (scope: string, window: string) =>
  byGpu('max', throttledByReason(`${scope}, ${heat}`, window));

/** 1 or 0 for each GPU. An APU's ticks have no stated length, so any rise counts. */
export function isThrottled(scope: string) {
  const ticks = byGpu('max', `rate(amd_gpu_throttle_ticks_total{${scope}, ${heat}}[${recently}])`);
  return `${throttled(scope, recently)} >= bool ${throttledFrom} or ${ticks} > bool 0`;
}

export const hottest = (scope: string) => byGpu('max', `amd_gpu_temperature_celsius{${scope}}`);

/** Degrees between a GPU's most pressed sensor and that sensor's own limit. */
export function headroom(scope: string) {
  const limit = `min by (instance, pci_address, sensor) (amd_gpu_temperature_limit_celsius{${scope}, limit="critical"})`;
  return byGpu('min', `${limit} - max by (instance, pci_address, sensor) (amd_gpu_temperature_celsius{${scope}})`);
}

export const power = (scope: string) => byGpu('max', `amd_gpu_power_watts{${scope}}`);
export const powerCap = (scope: string) => byGpu('max', `amd_gpu_power_cap_watts{${scope}}`);

/** 1 for a GPU that answers and has no problem, else 0. One that has never answered has no verdict of its own. */
export const working = (scope: string) =>
  byGpu('min', `${byGpu('min', `amd_gpu_healthy{${scope}}`)} == 0 or ${byGpu('min', `amd_gpu_up{${scope}}`)}`);

/** As `working`, but -1 for a GPU that is missing. */
export const health = (scope: string) => `-${byGpu('group', missing(scope))} or ${working(scope)}`;

/** 1 or 0 for each GPU that is present. */
export const broken = (scope: string) => unlessMissing(scope, `1 - ${working(scope)}`);

export const warnings = (scope: string) =>
  `group by (instance, pci_address, check) (${unlessMissing(scope, `amd_gpu_health_warning{${scope}}`)})`;

/** 0 for a GPU that has none. */
export const warningCount = (scope: string) => `${byGpu('count', warnings(scope))} or 0 * ${known(scope)}`;

/** From the mildest to the gravest. */
export const actions = ['watch', 'wait', 'reset', 'reboot', 'inspect', 'replace'];

/** Each GPU's action as its place in `actions`, from 1, and 0 for none. A stat can show only a number. */
export function action(scope: string) {
  const ranks = actions.map((name, index) => `${index + 1} * amd_gpu_health_action{${scope}, action="${name}"}`);
  return `${byGpu('max', ranks.join(' or '))} or 0 * ${known(scope)}`;
}

/** Adds the label `action` for the GPUs that have one. */
export const withAction = (scope: string, series: string) =>
  `${withLabels(series, 'action', `amd_gpu_health_action{${scope}}`)} or on (instance, pci_address) (${series})`;

const ownerLabels = 'kind, namespace, pod, job_id, job_user, container_id, unit, program';

/** Aggregates a workload family for each GPU or partition and owner, over containers and processes. */
export const byAllocation = (aggregate: string, series: string) =>
  `${aggregate} by (instance, pci_address, partition, ${ownerLabels}) (${series})`;

export const allocations = (scope: string, owners: string, modifier = '') =>
  byAllocation('max', `amd_gpu_workload_info{${scope}, ${owners}}${modifier}`);

/** How busy each allocation is: by its own XCCs if it is a partition that counts them, else by the whole GPU. */
export function allocationBusy(scope: string, owners: string, window: string) {
  const held = allocations(scope, owners);
  const engines = `rate(amd_gpu_engine_busy_seconds_total{${scope}, block="gfx", partition!=""}[${window}])`;
  const ofPartition = `${held} * on (instance, pci_address, partition) group_left () avg by (instance, pci_address, partition) (${engines})`;
  return `(${ofPartition} or ${held} * on (instance, pci_address) group_left () ${busy(scope, window)})`;
}

export const scheduled = 'kind=~"pod|job"';

export const idleAllocations = (scope: string, owners: string) =>
  `(${allocationBusy(scope, owners, '$idle_for')} < ${idleBelow} and ${allocations(scope, owners, ' offset $idle_for')})`;

const join = (inner: string, label: string, parts: string) =>
  `label_replace(label_join(${inner}, "${label}", " ", ${parts}), "${label}", "$1", "${label}", " *(.*?) *")`;

/** Adds `owner`, a namespace or user. */
export const withOwner = (series: string) => join(series, 'owner', '"namespace", "job_user"');

/** Adds `owner` and `workload` (a pod, job, unit or program), so that all kinds fit one table. */
export function named(series: string) {
  const withJob = `label_replace(${withOwner(series)}, "workload", "job $1", "job_id", "(.+)")`;
  return join(withJob, 'workload', '"pod", "workload", "container_id", "unit", "program"');
}
