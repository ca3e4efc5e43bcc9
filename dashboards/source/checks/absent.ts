// What each demo's hardware or story lacks. These must be empty, and everything else must return data.
import type { Demo } from './servers';

const apuPanels = ['gpu: APU power', 'gpu: APU memory traffic', 'gpu: NPU activity', 'gpu: APU throttling'];

const everywhere = [
  'node: Node power and limit',
  'reliability: Gone silent',
  'reliability: Jobs that faults ended',
  'reliability: Odd firmware or driver',
];

const instinct = [
  ...everywhere,
  ...apuPanels,
  'fleet: Odd firmware or driver',
  'fleet: Warnings',
  'gpu: Application faults',
  'gpu: Fan',
  'gpu: Voltage',
  'workloads: Graphics and video time',
];

/** What the Radeon and the APU both lack. */
const desktop = [
  ...everywhere,
  // It is healthy, and has no pods or jobs.
  ...['Unfit GPUs', 'Nodes that fail most', 'Cards that fail most', 'Odd settings'].map(
    (title) => `reliability: ${title}`,
  ),
  'fleet: Odd firmware or driver',
  'fleet: Missing GPUs',
  'fleet: Problems',
  'fleet: Warnings',
  'node: Failed checks',
  'gpu: Failed checks',
  ...['fleet', 'node', 'gpu'].flatMap((board) =>
    ['Events', 'GPU faults', 'Application faults'].map((title) => `${board}: ${title}`),
  ),
  'job: $group',
  'workloads: Faults by workload',
  'workloads: Faults',
  'fleet: Idle allocations',
  'workloads: Idle allocations',
  'workloads: $namespace',
  'workloads: $pod',
  'workloads: $job_user',
  'workloads: $job_id',
  'workloads: Waste by user',
  'workloads: Waste by namespace',
  'workloads: Waste by job or pod',
  ...['$namespace', '$pod', '$job_user', '$job_id', 'Faults', 'GPUs, the outlier first', 'Network cards']
    .concat('Graphics clock', 'Power', 'Throttled by heat', 'Memory in use', 'XGMI traffic', 'RDMA traffic')
    .concat('Retransmits a second', 'Congestion a second')
    .map((title) => `job: ${title}`),
  // It has no ECC, XGMI or count of replays.
  'fleet: ECC errors an hour',
  'node: ECC errors an hour',
  'gpu: ECC errors',
  'gpu: Retired pages',
  'node: XGMI traffic',
  'gpu: XGMI traffic',
  'gpu: PCIe errors an hour B',
  // Its CPU is not an EPYC.
  ...['CPU power', 'CPU energy', 'Sockets under PROCHOT', 'Socket power and cap', 'Socket temperature']
    .concat('Cores running', 'Socket memory traffic', 'Socket clocks')
    .map((title) => `node: ${title}`),
  // It has no XCCs or partitions.
  'gpu: Busy by XCC',
  'gpu: Clock by XCC',
  'gpu: Throttling by XCC',
  'counters: $partition',
  'counters: Work against the average XCC',
  'counters: Active by XCC',
  'counters: L2 hits by XCC',
  'counters: Counter by XCC',
  // At its usual performance level it counts little more than cycles.
  'counters: Compute units active',
  'counters: Occupancy',
  'counters: Matrix cores active',
  'counters: L2 hits',
  'counters: Activity B',
  'counters: Activity C',
  'counters: Activity D',
  'counters: Matrix operations',
  'counters: Memory traffic',
  'counters: L2 requests against the average channel',
  'counters: L2 requests by channel',
  'counters: L2 hits by channel',
];

const apu = [
  // It reports no temperature limit or power cap.
  'fleet: Hot',
  'fleet: Least thermal headroom',
  'node: Hot',
  'node: Each GPU H',
  'gpu: Headroom',
  'fleet: Power and cap B',
  'gpu: Power and cap B',
  // It counts throttling in ticks of no stated length, which give no share of time.
  'fleet: Most throttled',
  'fleet: Throttling by reason',
  'fleet: Nodes H',
  'node: Each GPU I',
  'node: Throttled time',
  'gpu: Throttled',
  'gpu: Throttling by reason',
  // It does not report its memory controller's activity, a fan or a voltage.
  'gpu: Busy over time B',
  'gpu: Fan',
  'gpu: Voltage',
];

/** A panel's title, a title and the letter of one query, or a variable. */
export const absent: Record<Demo, string[]> = {
  mi300x: [...instinct, 'counters: $partition', 'fleet: Missing GPUs'],
  'mi300x-cpx': instinct,
  radeon: [...desktop, ...apuPanels],
  apu: [...desktop, ...apu],
};
