import {
  CustomVariableBuilder,
  DatasourceVariableBuilder,
  QueryVariableBuilder,
  VariableHide,
  VariableRefresh,
  VariableSort,
} from '@grafana/grafana-foundation-sdk/dashboard';

export const datasource = { type: 'prometheus', uid: '${datasource}' };

export const datasourceVariable = new DatasourceVariableBuilder('datasource').label('Data source').type('prometheus');

/** Chooses one value of a label. The variable has the label's name. */
export function oneOf(label: string, title: string, series: string) {
  return new QueryVariableBuilder(label)
    .label(title)
    .datasource(datasource)
    .query(`label_values(${series}, ${label})`)
    .refresh(VariableRefresh.OnTimeRangeChanged)
    .sort(VariableSort.NaturalAsc);
}

/** A hidden variable that holds the whole number which a query gives. `initial` stands until Grafana has asked. */
export function fromQuery(name: string, expr: string, initial: string) {
  return new QueryVariableBuilder(name)
    .hide(VariableHide.HideVariable)
    .datasource(datasource)
    .query(`query_result(${expr})`)
    .regex(String.raw`/\} (\d+) /`)
    .refresh(VariableRefresh.OnTimeRangeChanged)
    .current({ text: initial, value: initial });
}

/** "All" is a pattern, which stays short in a large fleet and also matches series without the label. */
export function anyOf(label: string, title: string, series: string) {
  return oneOf(label, title, series)
    .multi(true)
    .includeAll(true)
    .allValue('.*')
    .current({ text: 'All', value: '$__all' });
}

/** Two clusters can have a node of one name, so a dashboard shows one. Without the label, it is empty and matches all. */
export const clusterVariable = oneOf('cluster', 'Cluster', 'amd_gpu_up');
export const chosenCluster = 'cluster=~"$cluster"';

export const anyNode = anyOf('instance', 'Node', `amd_gpu_up{${chosenCluster}}`);
export const oneNode = oneOf('instance', 'Node', `amd_gpu_up{${chosenCluster}}`);
export const chosenNodes = `${chosenCluster}, instance=~"$instance"`;
export const chosenNode = `${chosenCluster}, instance="$instance"`;

/** A short job may show only in its account. */
export function anyWorkload(scope: string) {
  const among = (more = '') =>
    `{__name__=~"amd_gpu_workload_info|amd_gpu_workload_held_seconds_total", ${scope}${more}}`;
  return [
    anyOf('namespace', 'Namespace', among()),
    anyOf('pod', 'Pod', among(', namespace=~"$namespace"')),
    anyOf('job_user', 'Slurm user', among()),
    anyOf('job_id', 'Job', among(', job_user=~"$job_user"')),
  ];
}

export const chosenWorkloads = 'namespace=~"$namespace", pod=~"$pod", job_user=~"$job_user", job_id=~"$job_id"';

/** The number only finds the address. If it has named two GPUs in the time range, there are two to choose from. */
export const oneGpu = [
  oneOf('device', 'GPU', `amd_gpu_up{${chosenNode}}`),
  oneOf('pci_address', 'Address', `amd_gpu_up{${chosenNode}, device="$device"}`),
];
export const chosenGpu = `${chosenNode}, pci_address="$pci_address"`;

const idleTimes = ['10m', '30m', '2h', '12h'];
const defaultIdleTime = '30m';

export const idleFor = new CustomVariableBuilder('idle_for')
  .label('Idle for')
  .description('How long a pod or job must have held a GPU without using it.')
  .values(idleTimes.join(','))
  .options(idleTimes.map((time) => ({ text: time, value: time, selected: time === defaultIdleTime })))
  .current({ text: defaultIdleTime, value: defaultIdleTime });
