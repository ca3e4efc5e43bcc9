// The demos, and a Prometheus that scrapes them. All listen on free loopback ports and stop when this process exits.
import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Prometheus, type TimeRange } from './prometheus';
import { serveTroubles } from './troubles';

/** Each demo is scraped as a node of that name. */
export const demos = ['mi300x', 'mi300x-cpx', 'radeon', 'apu'] as const;
export type Demo = (typeof demos)[number];

const demoFlags: Record<Demo, string[]> = {
  mi300x: ['--demo'],
  // One more than it has.
  'mi300x-cpx': ['--demo=mi300x-cpx', '--health.expected-gpus=9'],
  radeon: ['--demo=radeon'],
  apu: ['--demo=apu'],
};

const scrapeSeconds = 3;
const scrapes = 7;

/** Grafana's own variables, which reach back to the demos' first events, and an idle time that the short history covers. */
export const shortWindows = {
  __rate_interval: '1m',
  __range: '10m',
  __range_s: '600',
  __interval: '10m',
  // Only the means of samples use this, and they need several within the short history.
  __interval_ms: String(1000 * scrapeSeconds),
  idle_for: `${4 * scrapeSeconds}s`,
};

export function lastScrapes(): TimeRange {
  const end = Date.now() / 1000;
  return { start: end - 3 * scrapeSeconds, end, step: scrapeSeconds };
}

async function waitFor<T>(what: () => string, attempt: () => Promise<T | undefined> | T | undefined): Promise<T> {
  const deadline = Date.now() + 60_000;
  while (Date.now() < deadline) {
    const result = await attempt();
    if (result !== undefined) return result;
    await sleep(250);
  }
  throw new Error(`timed out waiting for ${what()}`);
}

export interface Server {
  address: string;
  pid: number;
  stop: () => void;
}

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(1));
process.setMaxListeners(50);

/** Starts a server, and waits until `ready` shows in its log. */
export async function serve(program: string, flags: string[], ready: string): Promise<Server> {
  const child = spawn(program, [...flags, '--web.listen-address=127.0.0.1:0'], { stdio: ['ignore', 'ignore', 'pipe'] });
  const stop = () => void child.kill();
  process.prependListener('exit', stop);
  let log = '';
  child.stderr.on('data', (chunk: Buffer) => (log += chunk.toString()));
  child.on('close', () => {
    if (!child.killed) throw new Error(`${program} ended:\n${log}`);
  });
  const address = await waitFor(
    () => `${program}:\n${log}`,
    () => (log.includes(ready) ? /address=(127\.0\.0\.1:[1-9]\d*)\s/.exec(log)?.[1] : undefined),
  );
  return { address, pid: child.pid ?? 0, stop };
}

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'amd-exporter-dashboards-'));
  process.on('exit', () => {
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  });
  return folder;
}

export async function startDemos(exporter: string): Promise<Prometheus> {
  const folder = scratchFolder();
  const targets = await Promise.all(
    demos.map(async (demo) => {
      const { address } = await serve(exporter, [...demoFlags[demo], '--counters=default'], 'listening');
      return { targets: [address], labels: { instance: demo } };
    }),
  );
  const config = join(folder, 'prometheus.json');
  writeFileSync(
    config,
    JSON.stringify({
      scrape_configs: [
        {
          job_name: 'demos',
          scrape_interval: `${scrapeSeconds}s`,
          static_configs: [...targets, ...(await serveTroubles())],
        },
      ],
    }),
  );
  const { address } = await serve(
    'prometheus',
    [`--config.file=${config}`, `--storage.tsdb.path=${join(folder, 'data')}`],
    'Server is ready',
  );

  const prometheus = new Prometheus(`http://${address}`);
  const scraped = `min by (instance) (count_over_time(amd_gpu_pmc_seconds_total[5m])) >= ${scrapes}`;
  return waitFor(
    () => `${scrapes} scrapes of each demo`,
    async () => ((await prometheus.instant(scraped)).length === demos.length ? prometheus : undefined),
  );
}
