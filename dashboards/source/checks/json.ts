// The parts of a dashboard's JSON that the checks and the preview read.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

export interface Target {
  refId: string;
  expr: string;
  instant?: boolean;
  interval?: string;
  format?: string;
  legendFormat?: string;
}

export interface Panel {
  type: string;
  title: string;
  description?: string;
  datasource?: { uid: string };
  gridPos: { x: number; y: number; w: number; h: number };
  targets?: Target[];
  options?: Record<string, unknown>;
  transformations?: { id: string; options: { indexByName?: Record<string, number> } }[];
  fieldConfig?: {
    defaults: { unit?: string; noValue?: string; custom?: object };
    overrides: { matcher: { id: string; options: string }; properties: { id: string; value: unknown }[] }[];
  };
}

export interface Variable {
  name: string;
  label: string;
  type: string;
  query: string;
  regex?: string;
  hide?: number;
  allValue?: string;
  current?: { value: string };
}

export interface Annotation {
  name: string;
  expr: string;
  titleFormat: string;
  textFormat: string;
}

export interface Dashboard {
  uid: string;
  title: string;
  panels: Panel[];
  templating: { list: Variable[] };
  annotations?: { list?: Annotation[] };
}

/** The text of each JSON file in a folder, by file name. */
export function readFiles(folder: string): Map<string, string> {
  const names = readdirSync(folder).filter((name) => name.endsWith('.json'));
  return new Map(names.map((name) => [name, readFileSync(join(folder, name), 'utf8')]));
}

export const parse = (files: Map<string, string>) => [...files.values()].map((text) => JSON.parse(text) as Dashboard);

export const dataPanels = (dashboard: Dashboard) => dashboard.panels.filter((panel) => panel.type !== 'row');

/** Each annotation's query, as if it were a panel's. Grafana runs it over the time range, as it does a graph's. */
export const annotationPanels = (dashboard: Dashboard): Panel[] =>
  (dashboard.annotations?.list ?? []).map(({ name, expr, titleFormat, textFormat }) => ({
    type: 'annotation',
    title: name,
    gridPos: { x: 0, y: 0, w: 0, h: 0 },
    targets: [{ refId: 'A', expr, legendFormat: `${titleFormat} ${textFormat}` }],
  }));

export const queried = (dashboard: Dashboard) => [...dataPanels(dashboard), ...annotationPanels(dashboard)];

export const place = (dashboard: Dashboard, title: string) => `${dashboard.uid.replace('amd-exporter-', '')}: ${title}`;

/** `where` is as `place` gives it. */
export function findPanel(dashboards: Dashboard[], where: string) {
  for (const dashboard of dashboards) {
    const panel = queried(dashboard).find(({ title }) => place(dashboard, title) === where);
    if (panel) return { dashboard, panel };
  }
  throw new Error(`there is no panel ${where}`);
}
