// The demos' readings move, so these panels are compared with a plain query of the same moment.
import { findPanel, type Dashboard } from './json';
import type { Prometheus, Series } from './prometheus';
import { shortWindows, type Demo } from './servers';

const memoryShare = 'sum(amd_gpu_memory_used_bytes{NODE}) / sum(amd_gpu_memory_size_bytes{NODE})';
const workloadMemory = 'amd_gpu_workload_memory_bytes{NODE}';
const busy = 'avg_over_time(amd_gpu_busy_ratio{NODE, block="gfx"}[5m])';
const chargedEnergy =
  'sum(amd_gpu_workload_charged_seconds_total{NODE}) * sum(avg_over_time(amd_gpu_power_watts{NODE}[5m])) / 3.6e6';

/** The panel, its query, what its series must add up to, and by what share they may differ. */
type Comparison = [panel: string, refId: string, plain: string, tolerance?: number];

const comparisons: Partial<Record<Demo, Comparison[]>> = {
  apu: [
    ['fleet: Fullest memory', 'A', memoryShare],
    ['fleet: Nodes', 'F', memoryShare],
    ['node: Each GPU', 'F', memoryShare],
    ['node: Memory in use', 'A', memoryShare],
    ['gpu: Memory used', 'A', 'amd_gpu_memory_used_bytes{NODE}'],
    ['gpu: Workloads', 'B', workloadMemory],
    ['workloads: Memory by workload', 'A', workloadMemory],
    ['workloads: Allocations', 'B', workloadMemory],
    ['fleet: Busy', 'A', busy],
    ['fleet: Power', 'A', 'amd_gpu_power_watts{NODE}'],
    ['gpu: APU power', 'A', 'amd_gpu_block_power_watts{NODE, block="gfx"}'],
    ['gpu: APU power', 'B', 'amd_gpu_block_power_watts{NODE, block="npu"}'],
    ['gpu: APU memory traffic', 'A', 'amd_gpu_memory_traffic_floor_bytes_per_second{NODE}'],
    ['gpu: NPU activity', 'A', 'avg(amd_gpu_engine_busy_ratio{NODE, block="npu"})'],
    ['gpu: Video engines', 'A', 'amd_gpu_engine_busy_ratio{NODE, block="vcn"}'],
    ['gpu: APU throttling', 'A', 'rate(amd_gpu_throttle_ticks_total{NODE}[1m])'],
    // The panel takes its samples at other moments.
    ['workloads: Energy by workload', 'A', chargedEnergy, 0.2],
  ],
  radeon: [['gpu: Memory used', 'A', 'amd_gpu_memory_used_bytes{NODE, pool="vram"}']],
  mi300x: [
    ['node: CPU power', 'A', 'amd_cpu_socket_power_watts{NODE}'],
    ['node: CPU energy', 'A', 'increase(amd_cpu_socket_energy_joules_total{NODE}[10m]) / 3600'],
    ['node: Socket power and cap', 'B', 'amd_cpu_socket_power_cap_watts{NODE}'],
    ['node: Socket temperature', 'A', 'amd_cpu_socket_temperature_celsius{NODE, sensor="tctl"}'],
    ['node: Socket memory traffic', 'A', 'amd_cpu_socket_memory_bytes_per_second{NODE}'],
  ],
};

/** An empty result gives NaN, which agrees with nothing. A reading of 0 is a reading. */
const total = (result: Series[]) =>
  result.length > 0 ? result.reduce((sum, { values }) => sum + Number(values.at(-1)?.[1]), 0) : NaN;

export async function checkReadings(prometheus: Prometheus, dashboards: Dashboard[]): Promise<string[]> {
  // Late enough for a rate, and early enough that no scrape of that moment is still under way.
  const end = Math.floor(Date.now() / 1000) - 4;
  const problems = [];
  for (const [instance, list] of Object.entries(comparisons)) {
    for (const [place, refId, plain, tolerance = 1e-9] of list) {
      const { dashboard, panel } = findPanel(dashboards, place);
      const { values } = await prometheus.resolve(dashboard, { ...shortWindows, instance });
      const target = panel.targets?.find((each) => each.refId === refId);
      const shown = target ? total(await prometheus.run(target, values, { start: end, end, step: 1 })) : NaN;
      const expected = total(await prometheus.instant(plain.replaceAll('NODE', `instance="${instance}"`), end));
      if (!(Math.abs(shown - expected) <= tolerance * Math.abs(expected)))
        problems.push(`${place} ${refId} is ${shown} on ${instance}, not ${expected}`);
    }
  }
  return problems;
}
