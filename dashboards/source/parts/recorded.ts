// The switch between the recording rules of alerts/rules.yml and the exporter's own series.
// Only recorded series have the label `recorded`, so one matcher selects either kind, and the other costs nothing.
import { chosenCluster, fromQuery, oneOf } from './variables';

const rulesHaveRun = 'cluster:amd_exporter_build_info:count';

const marker = `${rulesHaveRun}{${chosenCluster}}`;
const reportedWithoutRules = `group(amd_exporter_build_info{${chosenCluster}} offset 5m) unless group(last_over_time(${marker}[10m]))`;

/** 1 if the rules missed a part of the range. If it ends in an outage, they have not kept the running accounts. */
const unrecorded = fromQuery(
  'unrecorded',
  `max_over_time((${reportedWithoutRules})[$__range:5m]) or on () absent_over_time(${marker}[5m])`,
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
