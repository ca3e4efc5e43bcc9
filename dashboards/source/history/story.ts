// What befalls a made-up fleet in the month before `end`.

export const hour = 3600;
export const day = 24 * hour;
export const end = Math.floor(Date.now() / 1000 / hour) * hour - hour;
export const daysAgo = (days: number, laterHours = 0) => end - days * day + laterHours * hour;

export interface Span {
  from: number;
  to: number;
}

export const within = ({ from, to }: Span, time: number) => from <= time && time < to;
export const overlap = (a: Span, b: Span) => Math.max(0, Math.min(a.to, b.to) - Math.max(a.from, b.from));
const lasting = (from: number, hours: number) => ({ from, to: from + hours * hour });

export const gpusInNode = 8;
export const nodeName = (number: number) => `node${String(number).padStart(3, '0')}`;

/** Every later node is like `ordinary`. */
export const nodes = { lemonsFirst: 0, lemonsSecond: 1, neglected: 2, unlucky: 3, longJob: 4, ordinary: 5 };

/** A card that fails twice, is swapped with one of another node, and fails twice more. The last outage goes on. */
export const lemon = {
  serial: 'LEMON',
  gpu: 3,
  movedAt: daysAgo(20, 2),
  outages: [
    { node: nodes.lemonsFirst, ...lasting(daysAgo(27, 10), 6) },
    { node: nodes.lemonsFirst, ...lasting(daysAgo(22, 10), 6) },
    { node: nodes.lemonsSecond, ...lasting(daysAgo(6, 10), 6) },
    { node: nodes.lemonsSecond, from: daysAgo(1, 10), to: Infinity },
  ],
};

/** The neglected node misses the upgrade, has a low power cap, and has NUMA balancing on. */
export const upgrade = { ...lasting(daysAgo(15, 3.25), 0.5), before: '6.14.14', after: '6.16.13' };
export const lowCapWatts = 550;

/** Both befall the unlucky node. */
export const straggler = { gpu: 5, hertz: 1.3e9, ...lasting(daysAgo(4, 4), 23) };
export const crash = lasting(daysAgo(18, 10), 3);

/** Prometheus is down, and every node's job of that day ends meanwhile. */
export const blackout = lasting(daysAgo(12, 20), 10);

export interface Job extends Span {
  /** Unique on its node. */
  number: number;
  user: string;
  busy: number;
  watts: number;
  endedBy?: 'ecc_uncorrectable' | 'node_down';
}

const users = [
  { user: 'ada', busy: 0.9, watts: 700 },
  { user: 'bob', busy: 0.5, watts: 400 },
  { user: 'cy', busy: 0.02, watts: 150 },
] as const;

/** Each takes the whole node for 23 hours, or until a fault ends it. */
export function jobsOf(node: number): Job[] {
  if (node === nodes.longJob) return [{ number: 0, from: daysAgo(28), to: daysAgo(2), ...users[1] }];
  const faults = [
    ...lemon.outages.flatMap((outage) =>
      outage.node === node ? [{ at: outage.from + 60, by: 'ecc_uncorrectable' as const }] : [],
    ),
    ...(node === nodes.unlucky ? [{ at: crash.from, by: 'node_down' as const }] : []),
  ];
  return Array.from({ length: 30 }, (_, number) => {
    const span = lasting(daysAgo(30 - number, 4), 23);
    const fault = faults.find(({ at }) => within(span, at));
    const owner = users[span.from === straggler.from ? 0 : (number + node) % users.length] ?? users[0];
    return { number, ...span, ...owner, ...(fault && { to: fault.at, endedBy: fault.by }) };
  });
}

export const jobId = (node: number, job: { number: number }) => String(1000 * (node + 1) + job.number);
