// What each demo's hardware or story lacks. These must be empty, and everything else must return data.
import type { Demo } from './servers';

const instinct = [
  'fleet: Warnings',
  'gpu: Application faults',
  'gpu: Fan',
  'gpu: Voltage',
  'workloads: Graphics and video time',
];

/** A panel's title, a title and the letter of one query, or a variable. */
export const absent: Record<Demo, string[]> = {
  mi300x: [...instinct, 'counters: $partition', 'fleet: Missing GPUs'],
  'mi300x-cpx': instinct,
  radeon: [
    // It is healthy, and has no pods or jobs.
    'fleet: Missing GPUs',
    'fleet: Problems',
    'fleet: Warnings',
    'node: Failed checks',
    'gpu: Failed checks',
    ...['fleet', 'node', 'gpu'].flatMap((board) =>
      ['Events', 'GPU faults', 'Application faults'].map((title) => `${board}: ${title}`),
    ),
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
      .concat('Graphics clock', 'Power', 'Throttled by heat', 'XGMI traffic', 'RDMA traffic')
      .concat('Retransmits a second', 'Congestion a second')
      .map((title) => `job: ${title}`),
    // It does not count busy time.
    'workloads: Across nodes B',
    // It has no ECC, XGMI or count of replays.
    'fleet: ECC errors an hour',
    'node: ECC errors an hour',
    'gpu: ECC errors',
    'gpu: Retired pages',
    'node: XGMI traffic',
    'gpu: XGMI traffic',
    'gpu: PCIe errors an hour B',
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
  ],
};
