// The parts of a dashboard's JSON that the checks and the preview read.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

export interface Target {
  refId: string;
  expr: string;
  instant?: boolean;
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
  allValue?: string;
  current?: { value: string };
}

export interface Dashboard {
  uid: string;
  title: string;
  panels: Panel[];
  templating: { list: Variable[] };
}

/** The text of each JSON file in a folder, by file name. */
export function readFiles(folder: string): Map<string, string> {
  const names = readdirSync(folder).filter((name) => name.endsWith('.json'));
  return new Map(names.map((name) => [name, readFileSync(join(folder, name), 'utf8')]));
}

export const parse = (files: Map<string, string>) => [...files.values()].map((text) => JSON.parse(text) as Dashboard);

export const dataPanels = (dashboard: Dashboard) => dashboard.panels.filter((panel) => panel.type !== 'row');

export const place = (dashboard: Dashboard, title: string) => `${dashboard.uid.replace('amd-exporter-', '')}: ${title}`;
