// Draws each dashboard into pictures/, from the history that a Prometheus has.
import { fileURLToPath } from 'node:url';
import { build, type Plugin } from 'esbuild';
import { chromium } from 'playwright-core';
import { parse, readFiles } from '../checks/json';
import { interpolate, Prometheus, rangeVariables, type Values } from '../checks/prometheus';
import type { Sheet } from './sheet';

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));

const [url, minutes, ...settings] = process.argv.slice(2);
if (!url || !(Number(minutes) > 0))
  throw new Error('usage: npm run draw -- PROMETHEUS_URL MINUTES [end=UNIX_TIME] [VARIABLE=VALUE ...]');

const prometheus = new Prometheus(url);
const given = Object.fromEntries(settings.map((setting) => setting.split('='))) as Values;
const end = Number(given.end ?? Math.floor(Date.now() / 1000));
const seconds = 60 * Number(minutes);
const range = { start: end - seconds, end, step: Math.max(15, Math.round(seconds / 720)) };
const chosen = { ...rangeVariables(range), ...given };
const simulated = (await prometheus.instant('amd_exporter_build_info{simulated="true"}', end)).length > 0;

// Grafana's ES modules import some CommonJS defaults in a way that only webpack resolves.
const grafanaAsCommonJs: Plugin = {
  name: 'grafana-as-commonjs',
  setup(bundler) {
    bundler.onResolve({ filter: /^@grafana\// }, ({ path, kind, resolveDir }) =>
      kind === 'require-call' ? undefined : bundler.resolve(path, { kind: 'require-call', resolveDir }),
    );
  },
};
const bundle = await build({
  entryPoints: [here('page.tsx')],
  bundle: true,
  plugins: [grafanaAsCommonJs],
  write: false,
  loader: { '.ttf': 'empty' },
  outdir: here('pictures'),
  define: { 'process.env.NODE_ENV': '"production"', global: 'window' },
});
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium' });
try {
  for (const dashboard of parse(readFiles(here('../..')))) {
    const { values } = await prometheus.resolve(dashboard, chosen, end);
    const sheet: Sheet = {
      title: dashboard.title,
      simulated,
      range,
      variables: dashboard.templating.list
        .filter(({ type, hide }) => type !== 'datasource' && !hide)
        .map(({ name, label }) => [label, values[name] === '.*' ? 'All' : (values[name] ?? '')]),
      panels: [],
    };
    for (const panel of dashboard.panels) {
      const answers = (panel.targets ?? []).map(async (target) => ({
        target: { ...target, legendFormat: interpolate(target.legendFormat ?? '', values) },
        series: await prometheus.run(target, values, range),
      }));
      sheet.panels.push({
        panel: { ...panel, title: interpolate(panel.title, values) },
        answers: await Promise.all(answers),
      });
    }

    const page = await browser.newPage({ viewport: { width: 1500, height: 964 }, locale: 'en-US' });
    page.on('pageerror', (error) => {
      console.error(error);
      process.exitCode = 1;
    });
    // The page needs only Grafana's icons, and they come from the package.
    await page.route('**', (route) => {
      const icon = /img\/icons\/.+\.svg$/.exec(route.request().url())?.[0];
      return route.fulfill(
        icon
          ? { path: here(`node_modules/@grafana/ui/dist/public/${icon}`) }
          : { contentType: 'text/html', body: '<!doctype html><div id="root"></div>' },
      );
    });
    await page.goto('http://localhost/');
    await page.evaluate((sheet) => void Object.assign(window, { sheet }), sheet);
    for (const { path, text } of bundle.outputFiles) {
      await (path.endsWith('.css') ? page.addStyleTag({ content: text }) : page.addScriptTag({ content: text }));
    }
    await page.waitForSelector('main', { timeout: 15_000 });
    await page.waitForTimeout(2000);
    const path = here(`pictures/${dashboard.uid}.png`);
    await page.screenshot({ path, fullPage: true });
    await page.screenshot({ path: here(`pictures/${dashboard.uid}-first-screen.png`) });
    await page.close();
    console.log(path);
  }
} finally {
  await browser.close();
}
