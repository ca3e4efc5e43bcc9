// Stands in for Grafana's Prometheus data source and its handling of overrides, neither of which is on npm whole.
import {
  applyFieldOverrides,
  createDataFrame,
  FieldConfigOptionsRegistry,
  fieldMatchers,
  FieldType,
  standardTransformers,
  type DataFrame,
  type DataTransformerInfo,
  type FieldConfig,
  type GrafanaTheme2,
} from '@grafana/data';
import { lastValueFrom, of } from 'rxjs';
import type { Panel } from '../checks/json';
import type { Answer } from './sheet';

function seriesFrames({ target, series }: Answer): DataFrame[] {
  return series.map(({ metric, values }) => {
    const name = target.legendFormat?.replace(/\{\{(\w+)\}\}/g, (_, label: string) => metric[label] ?? '');
    return createDataFrame({
      refId: target.refId,
      fields: [
        { name: 'Time', type: FieldType.time, values: values.map(([time]) => time * 1000) },
        {
          name: 'Value',
          type: FieldType.number,
          labels: metric,
          config: { displayNameFromDS: name },
          values: values.map(([, value]) => Number(value)),
        },
      ],
    });
  });
}

function tableFrames({ target, series }: Answer, alone: boolean): DataFrame[] {
  if (series.length === 0) return [];
  const labels = [...new Set(series.flatMap(({ metric }) => Object.keys(metric)))].sort();
  const fields = [
    { name: 'Time', type: FieldType.time, values: series.map(({ values }) => values[0]?.[0]) },
    ...labels.map((name) => ({ name, type: FieldType.string, values: series.map(({ metric }) => metric[name] ?? '') })),
    {
      name: alone ? 'Value' : `Value #${target.refId}`,
      type: FieldType.number,
      values: series.map(({ values }) => Number(values[0]?.[1])),
    },
  ];
  return [createDataFrame({ refId: target.refId, fields })];
}

async function transform(panel: Panel, frames: DataFrame[]): Promise<DataFrame[]> {
  // eslint-disable-next-line @typescript-eslint/no-deprecated -- its successor is filled only inside Grafana
  const transformers = Object.values(standardTransformers) as DataTransformerInfo[];
  for (const { id, options } of panel.transformations ?? []) {
    const transformer = transformers.find((candidate) => candidate.id === id);
    if (!transformer) throw new Error(`Grafana has no transformation ${id}`);
    frames = await lastValueFrom(
      of(frames).pipe(
        transformer.operator({ ...transformer.defaultOptions, ...options }, { interpolate: (text) => text }),
      ),
    );
  }
  return frames;
}

function configure(panel: Panel, frame: DataFrame, frames: DataFrame[]): DataFrame {
  const fields = frame.fields.map((field) => {
    const defaults = field.type === FieldType.time ? undefined : structuredClone(panel.fieldConfig?.defaults);
    const config: FieldConfig = {
      ...field.config,
      ...defaults,
      custom: { ...defaults?.custom },
      displayName: undefined,
    };
    for (const { matcher, properties } of panel.fieldConfig?.overrides ?? []) {
      if (!fieldMatchers.get(matcher.id).get(matcher.options)(field, frame, frames)) continue;
      for (const { id, value } of properties) {
        Object.assign(id.startsWith('custom.') ? config.custom : config, { [id.replace('custom.', '')]: value });
      }
    }
    return { ...field, config, state: undefined };
  });
  return { ...frame, fields };
}

export async function framesOf(panel: Panel, answers: Answer[], theme: GrafanaTheme2): Promise<DataFrame[]> {
  const raw = answers.flatMap((answer) =>
    answer.target.format === 'table' ? tableFrames(answer, answers.length === 1) : seriesFrames(answer),
  );
  if (raw.length === 0) return [];
  const frames = await transform(panel, raw);
  return applyFieldOverrides({
    data: frames.map((frame) => configure(panel, frame, frames)),
    fieldConfig: { defaults: {}, overrides: [] },
    fieldConfigRegistry: new FieldConfigOptionsRegistry(),
    replaceVariables: (text) => text,
    theme,
  });
}
