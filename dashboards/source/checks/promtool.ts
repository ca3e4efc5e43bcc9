// Runs queries over a made-up history.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findPanel, type Dashboard } from './json';
import { interpolate, type Values } from './prometheus';

/** "All" for each variable that a user chooses, and no recording rules. */
export function unchosen({ templating }: Dashboard): Values {
  const values = templating.list.map(
    ({ name, hide, current }) => [name, hide ? (current?.value ?? '') : '.*'] as const,
  );
  return { ...Object.fromEntries(values), recorded: '' };
}

/** A panel's query, with "All" for each variable that is not chosen. `place` is as in "fleet: Nodes". */
export function queryOf(dashboards: Dashboard[], place: string, refId: string, chosen: Values = {}): string {
  const { dashboard, panel } = findPanel(dashboards, place);
  const target = panel.targets?.find((each) => each.refId === refId);
  if (!target) throw new Error(`${place} has no query ${refId}`);
  return interpolate(target.expr, {
    ...unchosen(dashboard),
    __rate_interval: '4m',
    __interval_ms: '60000',
    __range_s: '3600',
    ...chosen,
  });
}

/** The complaints of promtool about the tests. */
export function promtool(...tests: object[]): string[] {
  const scratch = mkdtempSync(join(tmpdir(), 'amd-exporter-promtool-'));
  try {
    const file = join(scratch, 'tests.json');
    writeFileSync(file, JSON.stringify({ tests }));
    const { status, stdout, stderr, error } = spawnSync('promtool', ['test', 'rules', file], { encoding: 'utf8' });
    return status === 0 ? [] : [error?.message ?? stdout + stderr];
  } finally {
    rmSync(scratch, { recursive: true });
  }
}
