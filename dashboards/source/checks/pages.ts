// The queries in README.md and under docs/.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { folder } from '../files';

export const readFromRoot = (path: string) => readFileSync(join(folder, '..', path), 'utf8');

const operator = String.raw`[-+*/%^<>=]|!=|\b(?:and|or|unless|on|ignoring|by|without|group_left|group_right)\b`;
const startsWithOperator = new RegExp(`^(?:${operator})`);
const endsWithOperator = new RegExp(`(?:${operator})$`);

const withoutRemarks = (text: string) => text.replace(/"[^"\n]*"|#.*/g, (found) => (found.startsWith('#') ? '' : '""'));

function isComplete(query: string) {
  const code = withoutRemarks(query).trim();
  return code !== '' && code.split(/[({[]/).length === code.split(/[)}\]]/).length && !endsWithOperator.test(code);
}

/** A block can hold several queries. A line starts a new query unless it is indented or continues the last. */
export function splitQueries(block: string): string[] {
  const queries = [''];
  for (const line of block.split('\n').filter((each) => each.trim() !== '')) {
    const last = queries.pop() ?? '';
    const starts = isComplete(last) && /^\S/.test(line) && !startsWithOperator.test(line);
    queries.push(...(starts ? [last, `${line}\n`] : [`${last}${line}\n`]));
  }
  return queries.filter((query) => withoutRemarks(query).trim() !== '');
}

export function documentedQueries() {
  const names = readdirSync(join(folder, '../docs'), { recursive: true, encoding: 'utf8' });
  const pages = ['README.md', ...names.filter((name) => name.endsWith('.md')).map((name) => `docs/${name}`)];
  return pages.flatMap((page) =>
    // A block in a list is indented.
    [...readFromRoot(page).matchAll(/^( *)```promql\n(.*?)```/gms)]
      .flatMap(([, indent = '', block = '']) => splitQueries(block.replace(new RegExp(`^${indent}`, 'gm'), '')))
      .map((query) => ({ page, query })),
  );
}
