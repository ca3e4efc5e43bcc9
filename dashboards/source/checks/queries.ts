import { absent } from './absent';
import { place, queried, type Dashboard, type Panel } from './json';
import { hasNumbers, type Prometheus, type Series } from './prometheus';
import { demos, lastScrapes, shortWindows } from './servers';

/** On the Instinct demos, the GPU that is both busy and unhealthy, and so fills every panel. */
const device = { mi300x: '6', 'mi300x-cpx': '6', radeon: '0', apu: '0', troubled: '0', crashed: '0', silent: '0' };

function labelsWithoutColumn(panel: Panel, result: Series[]): string[] {
  const columns = panel.transformations?.find(({ id }) => id === 'organize')?.options.indexByName;
  const labels = new Set(result.flatMap(({ metric }) => Object.keys(metric)));
  return columns ? [...labels].filter((label) => !(label in columns)) : [];
}

/** Runs everything on one node. Gives whether each query and variable returned data. */
async function runAll(prometheus: Prometheus, dashboards: Dashboard[], demo: keyof typeof device, problems: string[]) {
  const outcomes: { names: [whole: string, part: string]; returned: boolean }[] = [];
  for (const dashboard of dashboards) {
    const { values, empty } = await prometheus.resolve(dashboard, {
      ...shortWindows,
      instance: demo,
      device: device[demo],
    });
    // The demos are in no cluster, and no rules run here. checks/job.ts has two clusters, and checks/story.ts the rules.
    for (const { name } of dashboard.templating.list.filter(
      ({ type, name }) => type === 'query' && !['cluster', 'recorded', 'unrecorded'].includes(name),
    )) {
      const where = place(dashboard, `$${name}`);
      outcomes.push({ names: [where, where], returned: !empty.includes(name) });
    }
    for (const panel of queried(dashboard)) {
      const where = place(dashboard, panel.title);
      for (const target of panel.targets ?? []) {
        const result = await prometheus.run(target, values, lastScrapes());
        outcomes.push({ names: [where, `${where} ${target.refId}`], returned: hasNumbers(result) });
        problems.push(...labelsWithoutColumn(panel, result).map((label) => `${where} has no column for ${label}`));
        const legendLabels = [...(target.legendFormat ?? '').matchAll(/\{\{(\w+)\}\}/g)].map(([, label = '']) => label);
        const legends = new Set(result.map(({ metric }) => legendLabels.map((label) => metric[label]).join()));
        if (target.format !== 'table' && legends.size < result.length)
          problems.push(`${where} has series of one name on ${demo}`);
      }
    }
  }
  return outcomes;
}

/** A misspelt metric behind an `or` would leave the query's result as it is. */
async function unknownMetrics(prometheus: Prometheus, dashboards: Dashboard[]): Promise<string[]> {
  const served = await prometheus.labelValues('__name__', '{instance!=""}');
  const used = new Set(JSON.stringify(dashboards).match(/(?<![\w:])amd_\w+/g));
  return [...used].filter((name) => !served.includes(name)).map((name) => `no demo serves ${name}`);
}

export async function checkQueries(prometheus: Prometheus, dashboards: Dashboard[]): Promise<string[]> {
  const problems = await unknownMetrics(prometheus, dashboards);
  const unproven = new Set<string>();
  const proven = new Set<string>();
  for (const demo of demos) {
    const outcomes = await runAll(prometheus, dashboards, demo, problems);
    for (const { names, returned } of outcomes) {
      const expected = !names.some((name) => absent[demo].includes(name));
      if (returned !== expected)
        problems.push(`${names[1]} returns ${returned ? 'unexpected data' : 'nothing'} on ${demo}`);
      (returned ? proven : unproven).add(names[1]);
    }
    const known = outcomes.flatMap(({ names }) => names);
    problems.push(
      ...absent[demo]
        .filter((name) => !known.includes(name))
        .map((name) => `absent.ts lists ${name}, which does not exist`),
    );
    console.log(
      `${demo}: ${outcomes.filter(({ returned }) => returned).length} of ${outcomes.length} queries apply and return data`,
    );
  }
  // No demo has a health warning, an odd version, a node's power or a crash.
  for (const node of ['troubled', 'crashed', 'silent'] as const) {
    for (const { names, returned } of await runAll(prometheus, dashboards, node, problems)) {
      if (returned) proven.add(names[1]);
    }
  }
  return [
    ...problems,
    ...[...unproven].filter((name) => !proven.has(name)).map((name) => `${name} returns nothing on any node`),
  ];
}
