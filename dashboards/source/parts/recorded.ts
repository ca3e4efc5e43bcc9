// The switch between the recording rules of alerts/rules.yml and the exporter's own series.
// Only recorded series have the label `recorded`, so one matcher selects either kind, and the other costs nothing.
import { chosenCluster, fromQuery, oneOf } from './variables';

const rulesHaveRun = 'cluster:amd_exporter_build_info:count';

/** 1 if exporters reported at some time in the range at which the rules did not run. */
const unrecorded = fromQuery(
  'unrecorded',
  `max_over_time((group(amd_exporter_build_info{${chosenCluster}} offset 5m) unless group(last_over_time(${rulesHaveRun}{${chosenCluster}}[10m])))[$__range:5m])`,
  '',
);

const recorded = oneOf(
  'recorded',
  'Recording rules',
  `${rulesHaveRun}{${chosenCluster}, unrecorded="$unrecorded"}`,
).description(
  'Whether the rules of alerts/rules.yml have run for the whole time range. If not, the panels show the same, but a large fleet is slow.',
);

export const recordedVariables = [unrecorded, recorded];

export const switched = (scope: string) => `${scope}, recorded="$recorded"`;

/** A rule's series, or else the same worked out by `raw`. With a window, it is the rule's mean. */
export function recordedOr(rule: string, scope: string, raw: (scope: string) => string, window?: string) {
  const series = `${rule}{${switched(scope)}}`;
  return `(${window ? `avg_over_time(${series}[${window}])` : series} or ${raw(switched(scope))})`;
}
