import { TableSortByFieldStateBuilder } from '@grafana/grafana-foundation-sdk/common';
import { MappingType, type DynamicConfigValue } from '@grafana/grafana-foundation-sdk/dashboard';
import { PromQueryFormat } from '@grafana/grafana-foundation-sdk/prometheus';
import { PanelBuilder } from '@grafana/grafana-foundation-sdk/table';
import { rowToGpu, rowToNode, type Link } from './links';
import { colours, instantQuery, refId } from './panels';
import { actions } from './queries';
import { datasource } from './variables';

export interface LabelColumn {
  title: string;
  label: string;
  width?: number;
  link?: Link | Link[];
  style?: DynamicConfigValue[];
}

export interface ValueColumn {
  title: string;
  expr: string;
  unit: string;
  style?: DynamicConfigValue[];
}

export const nodeColumn = { title: 'Node', label: 'instance', link: rowToNode };
export const gpuColumn = { title: 'GPU', label: 'device', width: 70, link: rowToGpu };
export const addressColumn = { title: 'Address', label: 'pci_address', width: 125 };
export const partitionColumn = { title: 'Partition', label: 'partition', width: 85 };

export const tinted = (thresholds: ReturnType<typeof colours>): DynamicConfigValue[] => [
  { id: 'thresholds', value: thresholds.build() },
  { id: 'custom.cellOptions', value: { type: 'color-text' } },
];

export const bar = (thresholds: ReturnType<typeof colours>, max: number): DynamicConfigValue[] => [
  { id: 'min', value: 0 },
  { id: 'max', value: max },
  { id: 'thresholds', value: thresholds.build() },
  { id: 'custom.cellOptions', value: { type: 'gauge', mode: 'basic', valueDisplayMode: 'text' } },
];

export const shareBar = bar(colours('blue'), 1);

export const healthWords = [
  {
    type: MappingType.ValueToText as const,
    options: {
      '-1': { text: 'Missing', color: 'red' },
      0: { text: 'Broken', color: 'red' },
      1: { text: 'Healthy', color: 'green' },
    },
  },
];

/** Colours the given words of a column of labels. */
export function words(colourOf: Record<string, string>): DynamicConfigValue[] {
  const options = Object.fromEntries(Object.entries(colourOf).map(([word, color]) => [word, { color }]));
  return [...tinted(colours('text')), { id: 'mappings', value: [{ type: MappingType.ValueToText, options }] }];
}

const actionColour = (action: string) =>
  ['watch', 'wait'].includes(action) ? 'yellow' : action === 'replace' ? 'red' : 'orange';

export const actionColumn = {
  title: 'Action',
  label: 'action',
  width: 85,
  style: words(Object.fromEntries(actions.map((action) => [action, actionColour(action)]))),
};

/** For the numbers that the query `action` gives. */
export const actionWords = [
  {
    type: MappingType.ValueToText as const,
    options: {
      0: { text: 'none', color: 'text' },
      ...Object.fromEntries(actions.map((text, index) => [index + 1, { text, color: actionColour(text) }])),
    },
  },
];

export const sortedBy = (title: string, descending = false) => [
  new TableSortByFieldStateBuilder().displayName(title).desc(descending),
];

export function emptyTable(title: string, description: string) {
  return new PanelBuilder()
    .title(title)
    .description(description)
    .datasource(datasource)
    .span(12)
    .height(8)
    .minWidth(70);
}

export const tableQuery = (expr: string, index = 0) => instantQuery(expr, index).format(PromQueryFormat.Table);

/** A column for each label and for each query. Rows are joined on their labels. A lone string lists only labels. */
export function table(title: string, description: string, labels: LabelColumn[], values: ValueColumn[] | string) {
  const columns = typeof values === 'string' ? [] : values;
  const exprs = typeof values === 'string' ? [values] : values.map((column) => column.expr);
  const valueField = (index: number) => (exprs.length === 1 ? 'Value' : `Value #${refId(index)}`);
  const fields = [...labels.map((column) => column.label), ...columns.map((_, index) => valueField(index))];
  // The panel's text for "no data" would otherwise fill each empty cell.
  const heading = (name: string) => [
    { id: 'displayName', value: name },
    { id: 'noValue', value: '–' },
  ];

  const panel = emptyTable(title, description)
    .targets(exprs.map(tableQuery))
    .withTransformation({ id: 'merge', options: {} })
    .withTransformation({
      id: 'organize',
      options: {
        excludeByName: columns.length > 0 ? { Time: true } : { Time: true, Value: true },
        indexByName: Object.fromEntries(fields.map((field, index) => [field, index])),
      },
    });
  for (const { title, label, width, link, style = [] } of labels) {
    panel.overrideByName(label, [
      ...heading(title),
      ...(width ? [{ id: 'custom.width', value: width }] : []),
      ...(link ? [{ id: 'links', value: [link].flat().map((each) => each.build()) }] : []),
      ...style,
    ]);
  }
  for (const [index, { title, unit, style = [] }] of columns.entries()) {
    const whole = ['percentunit', 'celsius', 'none'].includes(unit) && !style.some(({ id }) => id === 'decimals');
    const decimals = whole ? [{ id: 'decimals', value: 0 }] : [];
    panel.overrideByName(valueField(index), [...heading(title), { id: 'unit', value: unit }, ...decimals, ...style]);
  }
  return panel;
}
