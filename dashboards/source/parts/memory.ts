// The memory that a chip really uses, as on the status page: VRAM, and on a Ryzen APU also GTT.
// An MI300A is not among these APUs, since all its memory is served as VRAM.
import { byGpu } from './queries';

/** No label says that a GPU is an APU, so these repeat the family Apu of src/model/chip.rs. A check compares them. */
export const apuDeviceIds =
  '0x(1114|13c0|13db|13f[9a-e]|143[5f]|150[6e]|1586|15bf|15c8|15d[8d]|15e7|163[678f]|164[cde]|1681|190[0-2]|987[0-7]|98e4)';
export const apuTargets = 'gfx(801|810|90[29c]|1013|103[3567]|1103|115|117).*';

/** Keeps the pools that count. With a range, the GPU need not be there any more. */
export function ownPools(scope: string, ofPool: (pool: string) => string, range?: string) {
  const apus = [`pci_device_id=~"${apuDeviceIds}"`, `gfx_target=~"${apuTargets}"`]
    .map((matcher) => `amd_gpu_info{${scope}, ${matcher}}`)
    .map((info) => (range ? `last_over_time(${info}${range})` : info));
  const labelled = (pool: string) => `label_replace(${ofPool(pool)}, "pool", "${pool}", "", "")`;
  return `(${labelled('vram')} or ${labelled('gtt')} and on (instance, pci_address) (${apus.join(' or ')}))`;
}

function ofGpus(metric: string, scope: string) {
  const pools = ownPools(scope, (pool) => byGpu('max', `${metric}{${scope}, pool="${pool}"}`));
  return byGpu('sum', pools);
}

export const used = (scope: string) => ofGpus('amd_gpu_memory_used_bytes', scope);
export const size = (scope: string) => ofGpus('amd_gpu_memory_size_bytes', scope);
export const share = (scope: string) => `${used(scope)} / ${size(scope)}`;

const workloadPool = (selector: string, pool: string) => `amd_gpu_workload_memory_bytes{${selector}, pool="${pool}"}`;

/** A series for each workload and pool. */
export const ofWorkloads = (scope: string, owners: string) =>
  ownPools(scope, (pool) => workloadPool(`${scope}, ${owners}`, pool));

/** Adds up the peaks of an account's pools. */
export const peak = (scope: string, peakOf: (pool: string) => string) =>
  `sum without (pool) ${ownPools(scope, peakOf, '[$__range]')}`;

export const meaning = 'Memory is VRAM, and on a Ryzen APU also the system memory that the GPU has mapped (GTT).';
