// PromQL that several dashboards share. `scope` is a list of label matchers.

export const idleBelow = 0.05;
export const hotWithinDegrees = 10;
export const throttledFrom = 0.1;

/** The window of a graph's rates. */
export const step = '$__rate_interval';
/** The window of a present value. It holds several pushes at OTLP's default interval. */
export const recently = '5m';

export const byGpu = (aggregate: string, series: string) => `${aggregate} by (instance, device) (${series})`;

/** The exact average where the GPU has an accumulator, else that of the samples. A sleeping GPU has neither. */
export function busy(scope: string, window: string, block = 'gfx') {
  const selector = `{${scope}, block="${block}"}[${window}]`;
  const counted = byGpu('max', `rate(amd_gpu_busy_seconds_total${selector})`);
  const sampled = byGpu('max', `avg_over_time(amd_gpu_busy_ratio${selector})`);
  const asleep = byGpu('max', `0 * (amd_gpu_suspended{${scope}} == 1)`);
  return `clamp_max(${counted} or ${sampled} or ${asleep}, 1)`;
}

export function throttledByReason(scope: string, window: string) {
  const counted = `rate(amd_gpu_throttled_seconds_total{${scope}}[${window}])`;
  const sampled = `avg_over_time(amd_gpu_throttle_active{${scope}}[${window}])`;
  return `clamp_max(max by (instance, device, reason) (${counted} or ${sampled}), 1)`;
}

/** Reasons overlap, so the largest stands for the GPU; a sum could pass 100 %. */
export const throttled = (scope: string, window: string) => byGpu('max', throttledByReason(scope, window));

export const hottest = (scope: string) => byGpu('max', `amd_gpu_temperature_celsius{${scope}}`);

/** Degrees between a GPU's most pressed sensor and that sensor's own limit. */
export function headroom(scope: string) {
  const limit = `min by (instance, device, sensor) (amd_gpu_temperature_limit_celsius{${scope}, limit="critical"})`;
  return byGpu('min', `${limit} - max by (instance, device, sensor) (amd_gpu_temperature_celsius{${scope}})`);
}

export const power = (scope: string) => byGpu('max', `amd_gpu_power_watts{${scope}}`);
export const powerCap = (scope: string) => byGpu('max', `amd_gpu_power_cap_watts{${scope}}`);
export const vramUsed = (scope: string) => byGpu('max', `amd_gpu_memory_used_bytes{${scope}, pool="vram"}`);
export const vramSize = (scope: string) => byGpu('max', `amd_gpu_memory_size_bytes{${scope}, pool="vram"}`);
export const vramShare = (scope: string) => `${vramUsed(scope)} / ${vramSize(scope)}`;

/** 1 for a GPU that answers and passes its checks, else 0. One that has never answered has no verdict of its own. */
export const working = (scope: string) =>
  byGpu('min', `${byGpu('min', `amd_gpu_healthy{${scope}}`)} == 0 or ${byGpu('min', `amd_gpu_up{${scope}}`)}`);

const ownerLabels = 'kind, namespace, pod, job_id, job_user, container_id, unit, program';

/** Aggregates a workload family for each GPU or partition and owner, over containers and processes. */
export const byAllocation = (aggregate: string, series: string) =>
  `${aggregate} by (instance, device, partition, ${ownerLabels}) (${series})`;

export const allocations = (scope: string, owners: string, modifier = '') =>
  byAllocation('max', `amd_gpu_workload_info{${scope}, ${owners}}${modifier}`);

/** How busy each allocation is: by its own XCCs if it is a partition that counts them, else by the whole GPU. */
export function allocationBusy(scope: string, owners: string, window: string) {
  const held = allocations(scope, owners);
  const engines = `rate(amd_gpu_engine_busy_seconds_total{${scope}, block="gfx", partition!=""}[${window}])`;
  const ofPartition = `${held} * on (instance, device, partition) group_left () avg by (instance, device, partition) (${engines})`;
  return `(${ofPartition} or ${held} * on (instance, device) group_left () ${busy(scope, window)})`;
}

export const scheduled = 'kind=~"pod|job"';

export const idleAllocations = (scope: string, owners: string) =>
  `(${allocationBusy(scope, owners, '$idle_for')} < ${idleBelow} and ${allocations(scope, owners, ' offset $idle_for')})`;

/** Adds `owner` (a namespace or user) and `workload` (a pod, job, unit or program), so that all kinds fit one table. */
export function named(series: string) {
  const join = (inner: string, label: string, parts: string) =>
    `label_replace(label_join(${inner}, "${label}", " ", ${parts}), "${label}", "$1", "${label}", " *(.*?) *")`;
  const withOwner = join(series, 'owner', '"namespace", "job_user"');
  const withJob = `label_replace(${withOwner}, "workload", "job $1", "job_id", "(.+)")`;
  return join(withJob, 'workload', '"pod", "workload", "container_id", "unit", "program"');
}
