import { folder, generatedFiles } from '../files';
import { checkAccounts } from './accounts';
import { checkAnswers } from './answers';
import { checkConventions, checkOtherQueries } from './conventions';
import { checkDocumented } from './documented';
import { checkEmptyTexts } from './empty';
import { checkJob } from './job';
import { parse, readFiles } from './json';
import { checkManual } from './manual';
import { checkMemory } from './memory';
import { checkNames } from './names';
import { checkQueries } from './queries';
import { checkReadings } from './readings';
import { checkRatios } from './ratios';
import { checkSchema } from './schema';
import { startDemos } from './servers';
import { checkStory } from './story';
import { checkVersions } from './versions';

function report(subject: string, problems: string[]) {
  console.log(`${problems.length === 0 ? 'ok' : 'FAILED'}: ${subject}`);
  for (const problem of problems) console.log(`  ${problem}`);
  if (problems.length > 0) process.exitCode = 1;
}

const exporter = process.argv[2];
if (exporter === undefined) throw new Error('give the path of amd-exporter');

const committed = readFiles(folder);
const generated = generatedFiles();
const dashboards = parse(committed);

const stale = [...new Set([...committed.keys(), ...generated.keys()])].filter(
  (name) => committed.get(name) !== generated.get(name),
);
report(
  'the JSON is what the source generates',
  stale.map((name) => `${name} differs; run "npm run generate", or delete it if it has no source`),
);
report("the JSON fits Grafana's schema", checkSchema(dashboards));
report('units, descriptions, links, joins and layout', checkConventions(dashboards));
report('alerts and documented queries join on the address', checkOtherQueries());
report('checks and kinds of event are those of the reference', checkNames(dashboards));
report('the documented queries on workloads survive a renumbering', checkDocumented());
report('the panels on accounts give exact figures', checkAccounts(dashboards));
report("the table of a job's GPUs finds each kind of outlier", checkJob(dashboards));
report('memory counts GTT only on a Ryzen APU', checkMemory(dashboards));
report('a share has both its parts, and weighs partitions by their traffic', checkRatios(dashboards));
report('odd firmware and drivers are found', checkVersions(dashboards));
report('an empty panel names the setting that may be off', checkEmptyTexts(dashboards, exporter));

const prometheus = await startDemos(exporter);
report('every query returns data', await checkQueries(prometheus, dashboards));
report('known cases give the right values', await checkAnswers(prometheus, dashboards));
report("panels on the APU and the EPYC show the demos' readings", await checkReadings(prometheus, dashboards));
report('every query in the manual returns data', await checkManual(prometheus));
report('a month of 128 nodes is told with the right figures', await checkStory(dashboards, exporter));
// Exiting stops the servers.
process.exit();
