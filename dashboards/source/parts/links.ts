import { DashboardLinkBuilder, DashboardLinkType } from '@grafana/grafana-foundation-sdk/dashboard';

export type Board = 'fleet' | 'reliability' | 'node' | 'gpu' | 'workloads' | 'job' | 'counters';

export const uid = (board: Board) => `amd-exporter-${board}`;

/** A label of the series that was clicked. */
export const ofSeries = (label: string) => `\${__field.labels.${label}}`;

/** A column of the table row that was clicked. */
export const ofRow = (label: string) => `\${__data.fields.${label}}`;

/** A link that keeps the data source, cluster and time range, and sets the given variables. */
export function link(title: string, board: Board, variables: Record<string, string> = {}) {
  const settings = Object.entries(variables).map(([name, value]) => `&var-${name}=${value}`);
  return new DashboardLinkBuilder(title)
    .type(DashboardLinkType.Link)
    .url(`/d/${uid(board)}?\${__url_time_range}&\${datasource:queryparam}&\${cluster:queryparam}${settings.join('')}`);
}

export type Link = ReturnType<typeof link>;

export const rowToNode = link('This node', 'node', { instance: ofRow('instance') });

/** The variables that choose a GPU, each with its value from `source`. */
export const gpuVariables = (source: (label: string) => string) =>
  Object.fromEntries(['instance', 'device', 'pci_address'].map((label) => [label, source(label)]));

export const sameGpu = gpuVariables((name) => `\${${name}}`);
export const rowToGpu = link('This GPU', 'gpu', gpuVariables(ofRow));
export const seriesToGpu = link('This GPU', 'gpu', gpuVariables(ofSeries));
