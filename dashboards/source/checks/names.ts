// A misspelt check or kind of event matches nothing and fails nowhere, so they are compared with the reference.
import { readFromRoot } from './pages';
import type { Dashboard } from './json';

/** The first two cells of each table row under a heading of docs/metrics.md. */
function rowsUnder(heading: string): Map<string, string> {
  const section = readFromRoot('docs/metrics.md').split(`\n## ${heading}\n`)[1]?.split('\n## ')[0] ?? '';
  const rows = [...section.matchAll(/^\| (\w+) \| (.+?) \|/gm)].map(
    ([, name = '', cell = '']) => [name, cell] as const,
  );
  return new Map(rows.filter(([name]) => !['check', 'kind'].includes(name)));
}

export function checkNames(dashboards: Dashboard[]): string[] {
  const known = { check: rowsUnder('Health checks'), event: rowsUnder('Kinds of event') };
  const rules = readFromRoot('alerts/rules.yml');
  const problems = [];
  for (const [file, text] of Object.entries({ 'an alert': rules, 'a dashboard': JSON.stringify(dashboards) })) {
    for (const [label, names] of Object.entries(known)) {
      for (const [, list = ''] of text.matchAll(new RegExp(`\\b${label}[=!]~?\\\\?"([\\w|]+)`, 'g'))) {
        const unknown = list.split('|').filter((name) => !names.has(name));
        problems.push(...unknown.map((name) => `${file} names the ${label} ${name}, which docs/metrics.md lacks`));
      }
    }
  }
  const ofPrograms = [...known.event].flatMap(([kind, cause]) => (cause === 'application' ? [kind] : [])).join('|');
  if (!rules.includes(`event=~"${ofPrograms}"`))
    problems.push(`AmdGpuWorkloadFault should give the cause application to ${ofPrograms}`);
  return problems;
}
