// An empty panel must speak plainly. Its description must name the setting that can have emptied it, which must exist.
import { execFileSync } from 'node:child_process';
import { dataPanels, place, type Dashboard, type Panel } from './json';
import { readFromRoot } from './pages';

interface Schema {
  properties?: Record<string, Schema>;
}

/** What a panel on these metrics must name besides its group. */
const alsoNeeded: [metric: RegExp, names: string[]][] = [
  [/_pmc_/, ['--counters', 'features.counters']],
  [/_recent_event/, ['--events.kernel-log', 'features.events']],
  [/workload_(memory_bytes|engine)/, ['--workload.processes', 'features.processes']],
  [/workload_(info|charged)/, ['features.pods', 'features.processes', 'Slurm prolog']],
  [/cpu_socket_(power|prochot|c0|memory|clock)/, ['features.hsmp']],
];

/** Each metric's groups, from the reference. Those that are always served have none. */
function groupsOfMetrics(): Map<string, string[]> {
  const rows = readFromRoot('docs/metrics.md').matchAll(/^\| `(amd_\w+)` \| \w+ \| (.+?) \|/gm);
  return new Map([...rows].map(([, name = '', cell = '']) => [name, cell.match(/(?<=`)\w+(?=`)/g) ?? []]));
}

function* textProblems(panel: Panel, groups: Map<string, string[]>) {
  const shown = panel.fieldConfig?.defaults.noValue ?? '';
  if (!/\w+ \w+/.test(shown)) yield 'says nothing when it is empty';
  if (shown.includes('--')) yield 'names a flag when it is empty';
  const full = panel.description ?? '';
  const metric = panel.targets?.[0]?.expr.match(/(?<!:)\bamd_\w+/g)?.find((name) => groups.get(name)?.length);
  if (!metric) return;
  const itsGroups = groups.get(metric) ?? [];
  if (!itsGroups.some((group) => new RegExp(`\\b${group}\\b`).test(full)))
    yield `does not name the group of ${metric} in its description`;
  const names = [
    ...(itsGroups.includes('counters') ? [] : ['--metrics', 'config.metrics']),
    ...alsoNeeded.flatMap(([pattern, more]) => (pattern.test(metric) ? more : [])),
  ];
  for (const name of names.filter((each) => !full.includes(each))) yield `does not name ${name} in its description`;
}

export function checkEmptyTexts(dashboards: Dashboard[], exporter: string): string[] {
  const groups = groupsOfMetrics();
  const help = [[], ['capture'], ['report']].map((command) =>
    execFileSync(exporter, [...command, '--help'], { encoding: 'utf8' }),
  );
  const flags = new Set(help.join().match(/--[a-z]+([.-][a-z]+)*/g));
  const chart = JSON.parse(readFromRoot('helm/values.schema.json')) as Schema;
  const inChart = (path: string) =>
    path.split('.').reduce<Schema | undefined>((schema, key) => schema?.properties?.[key], chart);
  return dashboards.flatMap((dashboard) =>
    dataPanels(dashboard).flatMap((panel) => {
      const text = `${panel.fieldConfig?.defaults.noValue ?? ''} ${panel.description ?? ''}`;
      const unknown = [
        ...(text.match(/--[a-z]+([.-][a-z]+)*/g) ?? []).filter((flag) => !flags.has(flag)),
        ...(text.match(/(?<=chart: )[\w.]+/g) ?? []).filter((path) => !inChart(path)),
      ];
      return [...textProblems(panel, groups), ...unknown.map((name) => `names ${name}, which does not exist`)].map(
        (problem) => `${place(dashboard, panel.title)} ${problem}`,
      );
    }),
  );
}
