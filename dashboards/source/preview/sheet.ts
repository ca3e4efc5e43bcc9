import type { Panel, Target } from '../checks/json';
import type { Series, TimeRange } from '../checks/prometheus';

export interface Answer {
  target: Target;
  series: Series[];
}

/** A dashboard with its data, as the browser gets it. */
export interface Sheet {
  title: string;
  simulated: boolean;
  range: TimeRange;
  variables: [label: string, value: string][];
  panels: { panel: Panel; answers: Answer[] }[];
}
