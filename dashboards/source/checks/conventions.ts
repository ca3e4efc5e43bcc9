import { createRequire } from 'node:module';
import type * as GrafanaData from '@grafana/data';
import { documentedQueries, readFromRoot } from './pages';
import { annotationPanels, dataPanels, place, type Dashboard, type Panel } from './json';

function grafanaUnits(): Set<string> {
  // The date formats read a browser's language, which Node has only from version 21.
  if (!('navigator' in globalThis)) Object.assign(globalThis, { navigator: { languages: ['en'] } });
  const { getValueFormats } = createRequire(import.meta.url)('@grafana/data') as typeof GrafanaData;
  return new Set(getValueFormats().flatMap((category) => category.submenu.map((unit) => unit.value)));
}

/** A number can pass from one GPU to another, so it must not tell GPUs apart without the address. */
function* identityProblems(text: string) {
  for (const [clause, keyword = '', list = ''] of text.matchAll(/\b(by|on|without|ignoring)\s*\(([^)]*)\)/g)) {
    const labels = list.split(',').map((label) => label.trim());
    const keeps = (label: string) => labels.includes(label) === ['by', 'on'].includes(keyword);
    if (keeps('device') && !keeps('pci_address')) yield `has "${clause}", which keeps device without pci_address`;
  }
  for (const [selector] of text.matchAll(/\{[^{}]*\bdevice\s*=[^{}]*\}/g)) {
    if (!selector.includes('pci_address')) yield `selects ${selector} by device without pci_address`;
  }
}

function* panelProblems(panel: Panel, knownUnits: Set<string>) {
  if (!panel.description) yield 'has no description';
  if (panel.datasource?.uid !== '${datasource}') yield 'does not use the data-source variable';
  if (!panel.targets?.length) yield 'has no query';
  if (panel.targets?.some(({ expr }) => /\bjob\b/.test(expr.replace(/"[^"]*"/g, '')))) yield 'depends on the label job';
  for (const { expr } of panel.targets ?? []) yield* identityProblems(expr);

  const overridden =
    panel.fieldConfig?.overrides.flatMap((override) => override.properties).filter(({ id }) => id === 'unit') ?? [];
  const units = [
    ...(panel.type === 'table' ? [] : [panel.fieldConfig?.defaults.unit]),
    ...overridden.map(({ value }) => value),
  ];
  for (const unit of units.map(String)) {
    if (!knownUnits.has(unit)) yield `has the unit ${unit}, which Grafana lacks`;
  }
}

function* linkProblems(dashboard: Dashboard, all: Dashboard[]) {
  const links = [...JSON.stringify(dashboard).matchAll(/"url":"\/d\/([\w-]+)\?([^"]*)"/g)];
  if (links.length === 0) yield 'has no link that drills down';
  for (const [, uid = '', parameters = ''] of links) {
    const variables = all.find((other) => other.uid === uid)?.templating.list.map(({ name }) => name);
    if (!variables) yield `links to ${uid}, which does not exist`;
    if (parameters.includes('var-device=') && !parameters.includes('var-pci_address='))
      yield `links to ${uid} by device without pci_address`;
    for (const [, name = ''] of parameters.matchAll(/var-(\w+)=/g)) {
      if (!variables?.includes(name)) yield `sets ${name}, which ${uid} lacks`;
    }
  }
}

function* layoutProblems({ panels }: Dashboard) {
  for (const [index, { title, gridPos: a }] of panels.entries()) {
    if (a.x + a.w > 24) yield `${title} passes the right edge`;
    for (const { title: other, gridPos: b } of panels.slice(0, index)) {
      if (a.x < b.x + b.w && b.x < a.x + a.w && a.y < b.y + b.h && b.y < a.y + a.h) yield `${title} overlaps ${other}`;
      if (title === other) yield `two panels are called ${title}`;
    }
  }
}

/** The queries outside the dashboards. */
export function checkOtherQueries(): string[] {
  const texts = [
    ['alerts/rules.yml', readFromRoot('alerts/rules.yml')] as const,
    ...documentedQueries().map(({ page, query }) => [page, query] as const),
  ];
  return texts.flatMap(([file, text]) => [...identityProblems(text)].map((problem) => `${file} ${problem}`));
}

export function checkConventions(dashboards: Dashboard[]): string[] {
  const units = grafanaUnits();
  return dashboards.flatMap((dashboard) => [
    ...[...linkProblems(dashboard, dashboards), ...layoutProblems(dashboard)].map((problem) =>
      place(dashboard, problem),
    ),
    ...annotationPanels(dashboard).flatMap(({ title, targets = [] }) =>
      targets.flatMap(({ expr }) =>
        [...identityProblems(expr)].map((problem) => `${place(dashboard, title)} ${problem}`),
      ),
    ),
    ...dataPanels(dashboard).flatMap((panel) =>
      [...panelProblems(panel, units)].map((problem) => `${place(dashboard, panel.title)} ${problem}`),
    ),
  ]);
}
