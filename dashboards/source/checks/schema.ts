// Grafana publishes its schema as TypeScript types, so the JSON is compiled as literals of those types.
import { fileURLToPath } from 'node:url';
import ts from 'typescript';
import { dataPanels, place, type Dashboard } from './json';

const plugins = { timeseries: 'TimeSeries', stat: 'Stat', bargauge: 'BarGauge', table: 'Table' };

const prelude = [
  `import type * as schema from '@grafana/schema';`,
  ...Object.entries(plugins).map(
    ([type, name]) =>
      `import type * as ${type} from '@grafana/schema/dist/esm/raw/composable/${type}/panelcfg/x/${name}PanelCfg_types.gen';`,
  ),
  // JSON holds an enum's value, which TypeScript does not take for the enum.
  'type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;',
];

/** Each piece of JSON, with its type. The dashboard's own type leaves a panel's options open. */
function* pieces(dashboard: Dashboard): Generator<[where: string, type: string, value: unknown]> {
  // The schema leaves out the fields that an annotation's data source defines.
  const ofPrometheus = ['expr', 'step', 'titleFormat', 'textFormat'];
  const list = dashboard.annotations?.list?.map((annotation) =>
    Object.fromEntries(Object.entries(annotation).filter(([field]) => !ofPrometheus.includes(field))),
  );
  yield [dashboard.uid, 'schema.Dashboard', { ...dashboard, annotations: { list } }];
  for (const panel of dataPanels(dashboard)) {
    const where = place(dashboard, panel.title);
    const custom = `Partial<${panel.type}.FieldConfig>`;
    yield [where, `Partial<${panel.type}.Options>`, panel.options ?? {}];
    if (panel.fieldConfig?.defaults.custom) yield [where, custom, panel.fieldConfig.defaults.custom];
    for (const { id, value } of panel.fieldConfig?.overrides.flatMap((override) => override.properties) ?? []) {
      yield id.startsWith('custom.')
        ? [where, custom, { [id.slice('custom.'.length)]: value }]
        : [where, 'schema.FieldConfig', { [id]: value }];
    }
  }
}

export function checkSchema(dashboards: Dashboard[]): string[] {
  const all = dashboards.flatMap((dashboard) => [...pieces(dashboard)]);
  const lines = all.map(([, type, value], index) => `const piece${index}: Json<${type}> = ${JSON.stringify(value)};`);

  const file = fileURLToPath(new URL('literals.ts', import.meta.url));
  const options = {
    strict: true,
    skipLibCheck: true,
    types: [],
    module: ts.ModuleKind.Preserve,
    target: ts.ScriptTarget.ES2022,
  };
  const host = ts.createCompilerHost(options);
  host.readFile = (name) => (name === file ? [...prelude, ...lines].join('\n') : ts.sys.readFile(name));

  return ts.getPreEmitDiagnostics(ts.createProgram([file], options, host)).map(({ file, start, messageText }) => {
    const line = file?.getLineAndCharacterOfPosition(start ?? 0).line ?? 0;
    const reasons = ts.flattenDiagnosticMessageText(messageText, '\n').split('\n');
    return `${all[line - prelude.length]?.[0] ?? 'imports'}: ${reasons.at(-1)?.trim().slice(0, 200) ?? ''}`;
  });
}
