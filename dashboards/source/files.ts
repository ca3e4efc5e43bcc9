import { fileURLToPath } from 'node:url';
import { counters } from './boards/counters';
import { fleet } from './boards/fleet';
import { gpu } from './boards/gpu';
import { job } from './boards/job';
import { node } from './boards/node';
import { reliability } from './boards/reliability';
import { workloads } from './boards/workloads';

export const folder = fileURLToPath(new URL('..', import.meta.url));

// The SDK adds defaults that Grafana's schema lacks: an interval variable's to every variable, and a footer to tables.
const strayDefaults = ['auto', 'auto_min', 'auto_count', 'footer'];

function withoutStrayDefaults(key: string, value: unknown) {
  // It also moves every link out of sight, into a menu.
  return strayDefaults.includes(key) || value === 'inControlsMenu' ? undefined : value;
}

/** The text of each dashboard, by file name. */
export function generatedFiles(): Map<string, string> {
  const dashboards = Object.entries({ fleet, reliability, node, gpu, workloads, job, counters });
  return new Map(
    dashboards.map(([name, dashboard]) => [`${name}.json`, `${JSON.stringify(dashboard, withoutStrayDefaults, 2)}\n`]),
  );
}
