// A count falls back to 0, so returning data proves little. These are the values that the demos and troubles.ts must give.
import { place, queried, type Dashboard } from './json';
import type { Prometheus, Values } from './prometheus';
import { lastScrapes, shortWindows } from './servers';
import { troubledNodes } from './troubles';

const mi300x = { instance: 'mi300x' };
const troubled = { instance: 'troubled' };
const short = { instance: 'short' };
const empty = { instance: 'empty' };
const renumbered = { instance: 'renumbered' };
const radeon = { instance: 'radeon' };

/** The panel, its variables, and the bounds of its first query's sum. */
const answers: [panel: string, variables: Values, least: number, most?: number][] = [
  ['fleet: GPUs', {}, 25],
  ['fleet: Missing', {}, 13],
  ['fleet: Missing', mi300x, 0],
  ['fleet: Missing', short, 4],
  ['node: Missing', short, 4],
  ['fleet: GPUs', short, 1],
  ['fleet: GPUs', empty, 0],
  ['fleet: Broken', short, 0],
  ['fleet: Busy', short, 0.79, 0.81],
  ['gpu: Health', { ...short, device: '1' }, -1],
  ['fleet: GPUs', renumbered, 2],
  ['fleet: Power', renumbered, 300],
  ['workloads: Held but idle', renumbered, 1],
  ['gpu: Power', { ...renumbered, device: '1', pci_address: 'a' }, 100],
  ['fleet: Broken', mi300x, 1],
  ['fleet: Broken', radeon, 0],
  ['fleet: Broken', troubled, 1],
  ['gpu: Health', { ...troubled, device: '0' }, 1],
  ['gpu: Warnings', { ...troubled, device: '0' }, 2],
  ['gpu: Action', { ...troubled, device: '0' }, 5],
  ['gpu: Action', { ...mi300x, device: '6' }, 6],
  ['gpu: Action', { ...mi300x, device: '5' }, 0],
  ['gpu: Events', { ...mi300x, device: '6' }, 3],
  ['gpu: Events', { ...troubled, device: '0' }, 3],
  ['node: Events', troubled, 4],
  ['node: GPU faults', troubled, 2],
  ['node: Application faults', troubled, 2],
  ['workloads: Faults by workload', troubled, 1],
  // Three events of GPU 6, each of which hit all eight partitions, and the page faults of GPU 5.
  ['workloads: Faults by workload', { instance: 'mi300x-cpx' }, 4, 6],
  ['reliability: Unfit now', mi300x, 1],
  ['reliability: Hardware failures', { instance: 'mi300x|crashed|radeon' }, 2],
  ['reliability: Hardware failures', radeon, 0],
  ['reliability: Jobs ended by faults', {}, 1],
  ['fleet: Silent nodes', {}, 1],
  ['fleet: Silent nodes', mi300x, 0],
  ['fleet: Problems', { instance: 'troubled|silent' }, 4],
  ['fleet: Hot', troubled, 1],
  ['fleet: Hot', radeon, 0],
  ['fleet: Hot', mi300x, 1],
  ['fleet: Throttled', troubled, 1],
  ['fleet: Throttled', short, 0],
  // The demo's APU is held back only by its power limits.
  ['fleet: Throttled', { instance: 'apu' }, 0],
  ['fleet: Throttled', { instance: 'warm-apu' }, 1],
  ['workloads: Power while idle', { instance: 'warm-apu' }, 20],
  // A rate over a history that is shorter than its window falls short of the 100 W.
  ['node: CPU power', { instance: 'without-hsmp' }, 1, 101],
  ['fleet: Held but idle', troubled, 1],
  ['node: Failing sources', troubled, 1],
  ['workloads: Busy by workload', troubled, 0.89, 0.91],
  ['fleet: Held but idle', mi300x, 1],
  ['fleet: Idle allocations', { instance: 'mi300x.*' }, 9],
  ['fleet: Held but idle', { instance: 'mi300x-cpx' }, 8],
  ['fleet: Held but idle', { ...mi300x, idle_for: '30m' }, 0],
  ['fleet: Held but idle', radeon, 0],
  ['fleet: Busy', radeon, 0.1, 1],
  ['workloads: Held but idle', { ...mi300x, job_user: 'student7' }, 1],
  ['workloads: Held but idle', { ...mi300x, namespace: 'training' }, 0],
  ['workloads: Workloads', mi300x, 5],
  ['workloads: Power while idle', mi300x, 130, 150],
  ['workloads: Power while idle', radeon, 0],
  ['workloads: Power while idle', renumbered, 100],
  ['workloads: GPUs held', { ...mi300x, namespace: 'training' }, 4],
  // The straggler has a low clock. The history may be too short for its other signs.
  ['job: GPUs, the outlier first', { ...mi300x, pod: 'llm-pretrain-0' }, 8, 13],
  ['job: GPUs, the outlier first', { job_id: '4711' }, 0],
  ['counters: Counting', mi300x, 0],
  ['counters: Counting', radeon, 1],
  ['counters: Counting', troubled, -1],
  // Eight XCCs count cycles at 1 to 2.2 GHz. Divided by the clock's time, the result would be far lower.
  ['counters: Counter in total', { ...mi300x, counter: 'GRBM_COUNT' }, 8e9, 17.6e9],
  ['counters: Counter in total', { instance: 'mi300x-cpx', partition: '3', counter: 'GRBM_COUNT' }, 1e9, 2.2e9],
];

/** The table, its variables, and its first query's rows, each as the values of its labels in order of name. */
const rows: [panel: string, variables: Values, rows: string[]][] = [
  [
    'fleet: Missing GPUs',
    {},
    [
      '1 never seen mi300x-cpx',
      '2 never seen short',
      '8 never seen empty',
      'reboot init_failed 2 short c',
      'vanished 1 short b',
    ],
  ],
  ['fleet: Problems', short, []],
  ['fleet: Odd firmware or driver', troubled, ['driver troubled MI300X 6.16.13 6.8.5']],
  ['gpu: Firmware', mi300x, ['mec 192', 'sdma 24', 'smc 00.85.127.00']],
  [
    'fleet: Problems',
    mi300x,
    ['bad_page_limit', 'ecc_uncorrectable', 'pending_pages'].map((check) => `replace ${check} 6 mi300x 0000:65:00.0`),
  ],
  ['fleet: Warnings', renumbered, ['reset firmware 0 renumbered b', 'reset firmware 1 renumbered a']],
  ['node: Failed checks', troubled, ['pcie_replays 0 warning a', 'pcie_width 0 warning a']],
  ['node: Events', troubled, ['application 0 page_fault a', 'hardware fatal_interrupt', 'unknown 0 gpu_reset a']],
  ['workloads: Faults by workload', troubled, ['application 0 page_fault troubled u a job 9']],
  ['workloads: Faults by workload', { ...mi300x, namespace: 'training' }, []],
  ['node: Each GPU', short, ['0 a MI300X', '1 b', '2 c']],
  ['node: Each GPU', renumbered, ['0 b new', '1 a new']],
  ['workloads: Waste by user', mi300x, ['cfd-group', 'student7']],
  ['workloads: Waste by namespace', mi300x, ['serving', 'training']],
  ['workloads: Allocations', renumbered, ['0 renumbered b job 1', '1 renumbered a job 0']],
];

/** These show without scrolling, in the grid's rows that a small laptop has room for. */
const firstScreen = { panels: ['fleet: Missing', 'fleet: Missing GPUs'], height: 12 };

/** Fewer than the demos have GPUs, so that a line for each GPU fails. */
const mostLines = 10;

export async function checkAnswers(prometheus: Prometheus, dashboards: Dashboard[]): Promise<string[]> {
  const panels = new Map(
    dashboards.flatMap((dashboard) =>
      queried(dashboard).map((panel) => [place(dashboard, panel.title), { dashboard, panel }]),
    ),
  );
  async function run(name: string, variables: Values) {
    const found = panels.get(name);
    if (!found) throw new Error(`there is no panel ${name}`);
    const { values } = await prometheus.resolve(found.dashboard, { ...shortWindows, ...variables });
    return Promise.all((found.panel.targets ?? []).map((target) => prometheus.run(target, values, lastScrapes())));
  }

  const problems = [];
  for (const [name, variables, least, most = least] of answers) {
    const [result = []] = await run(name, variables);
    const sum = result.length === 0 ? NaN : result.reduce((total, { values }) => total + Number(values.at(-1)?.[1]), 0);
    if (!(sum >= least && sum <= most))
      problems.push(`${name} with ${JSON.stringify(variables)} is ${sum}, not from ${least} to ${most}`);
  }
  for (const [name, variables, expected] of rows) {
    const [result = []] = await run(name, variables);
    const found = result.map(({ metric }) => Object.values(metric).join(' ')).sort();
    if (found.join() !== expected.join())
      problems.push(`${name} with ${JSON.stringify(variables)} has the rows ${JSON.stringify(found)}`);
  }
  for (const name of firstScreen.panels) {
    const panel = panels.get(name)?.panel;
    if (!panel || panel.gridPos.y + panel.gridPos.h > firstScreen.height) problems.push(`${name} needs scrolling`);
    if (panel?.targets?.some(({ expr }) => /\[|\boffset\b/.test(expr)))
      problems.push(`${name} looks back, and would forget a GPU that stays missing`);
  }
  for (const [name, { panel }] of panels) {
    // A join that finds two series for one GPU is an error.
    for (const instance of troubledNodes) await run(name, { instance });
    if (!/^(fleet|workloads|job):/.test(name) || ['table', 'annotation'].includes(panel.type)) continue;
    const lines = (await run(name, {})).flat().length;
    if (lines > mostLines) problems.push(`${name} draws ${lines} series, and would grow with the fleet`);
  }
  return problems;
}
