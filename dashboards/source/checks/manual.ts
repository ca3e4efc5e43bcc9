// Every query in the manual must return a number from the demos and the made-up nodes.
import { documentedQueries, splitQueries } from './pages';
import { hasNumbers, type Prometheus } from './prometheus';
import { shortWindows } from './servers';

/** Queries that may return nothing: a part of the query's text, and why. They must still be valid. */
const excused: Record<string, string> = {};

/** Two queries that ran as one could hide an empty one. */
function splittingProblems(): string[] {
  const queries = ['a == 1  # one (\n', '# two\nsum(\nb{c="#"}\n) /\nd\n  * e\nor f\n', 'order\n'];
  return splitQueries(queries.join('')).join('|') === queries.join('|') ? [] : ['a block is split in the wrong places'];
}

export async function checkManual(prometheus: Prometheus): Promise<string[]> {
  const problems = splittingProblems();
  const unused = new Set(Object.keys(excused));
  const queries = documentedQueries();
  for (const { page, query } of queries) {
    // The history is too short for a real offset.
    const shortened = query.replace(/\boffset \w+/g, `offset ${shortWindows.idle_for}`);
    try {
      if (hasNumbers(await prometheus.instant(shortened))) continue;
      const excuse = Object.keys(excused).find((part) => query.includes(part));
      if (excuse) unused.delete(excuse);
      else problems.push(`${page} has a query that returns nothing:\n${query}`);
    } catch (error) {
      problems.push(`${page} has a query that fails: ${String(error)}`);
    }
  }
  console.log(`the manual has ${queries.length} queries`);
  return [...problems, ...[...unused].map((part) => `manual.ts excuses ${part}, which needs no excuse`)];
}
