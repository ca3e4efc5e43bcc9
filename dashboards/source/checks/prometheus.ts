// Asks Prometheus what Grafana would ask it.
import type { Dashboard, Target, Variable } from './json';

export interface Series {
  metric: Record<string, string>;
  values: [time: number, value: string][];
}

export const hasNumbers = (result: Series[]) =>
  result.some(({ values }) => values.some(([, value]) => Number.isFinite(Number(value))));

export type Values = Record<string, string>;

export interface TimeRange {
  start: number;
  end: number;
  step: number;
}

/** Fills in `$name` and `${name}`. label_replace's `$1` stays, as it does in Grafana. */
export function interpolate(text: string, values: Values): string {
  return text.replace(/\$\{([a-z_]+)\}|\$([a-z_]+)/g, (whole, braced?: string, bare?: string) => {
    const value = values[braced ?? bare ?? ''];
    if (value === undefined) throw new Error(`${whole} is not a variable of this dashboard`);
    return value;
  });
}

/** Grafana's own variables for a time range. */
export function rangeVariables({ start, end, step }: TimeRange): Values {
  return {
    __range: `${end - start}s`,
    __range_s: String(end - start),
    __interval: `${step}s`,
    __interval_ms: String(1000 * step),
    __rate_interval: `${Math.max(240, step + 60)}s`,
  };
}

interface RuleGroup {
  name: string;
  rules: { name: string; query: string }[];
}

export class Prometheus {
  constructor(private readonly url: string) {}

  private async get<T>(path: string, parameters: Values): Promise<T> {
    const response = await fetch(`${this.url}/api/v1/${path}?${new URLSearchParams(parameters).toString()}`, {
      signal: AbortSignal.timeout(150_000),
    });
    if (!response.ok) throw new Error(`${await response.text()} for ${JSON.stringify(parameters)}`);
    return ((await response.json()) as { data: T }).data;
  }

  async instant(query: string, time = Date.now() / 1000): Promise<Series[]> {
    const { result } = await this.get<{ result: { metric: Values; value: [number, string] }[] }>('query', {
      query,
      time: String(time),
    });
    return result.map(({ metric, value }) => ({ metric, values: [value] }));
  }

  labelValues(label: string, series: string): Promise<string[]> {
    return this.get(`label/${label}/values`, { 'match[]': series });
  }

  async ruleGroups(): Promise<RuleGroup[]> {
    return (await this.get<{ groups: RuleGroup[] }>('rules', {})).groups;
  }

  async range(query: string, { start, end, step }: TimeRange): Promise<Series[]> {
    const { result } = await this.get<{ result: Series[] }>('query_range', {
      query,
      start: String(start),
      end: String(end),
      step: String(step),
    });
    return result;
  }

  run(target: Target, values: Values, range: TimeRange): Promise<Series[]> {
    const query = interpolate(target.expr, values);
    return target.instant ? this.instant(query, range.end) : this.range(query, range);
  }

  private async options({ type, query, regex = '' }: Variable, values: Values, time?: number): Promise<string[]> {
    if (type !== 'query') return query.split(/(?<!\\),/).map((option) => option.replaceAll('\\,', ','));
    const filled = interpolate(query, values);
    const [, series, label] = /^label_values\((.+), (\w+)\)$/.exec(filled) ?? [];
    if (series && label) return this.labelValues(label, series);
    const [, expr] = /^query_result\((.+)\)$/.exec(filled) ?? [];
    if (!expr) throw new Error(`${query} is neither label_values nor query_result`);
    // Grafana gives the regex each series as its labels, value and time.
    const lines = (await this.instant(expr, time)).map(({ values: [sample] }) => `{} ${sample?.[1] ?? ''} 0`);
    return lines.flatMap((line) => new RegExp(regex.slice(1, -1)).exec(line)?.[1] ?? []);
  }

  /** Each variable's value: the chosen one, else the one that Grafana starts with. `empty` are those with no options. */
  async resolve(dashboard: Dashboard, chosen: Values, time?: number): Promise<{ values: Values; empty: string[] }> {
    const values = Object.fromEntries(Object.entries(chosen).filter(([name]) => name.startsWith('__')));
    const empty = [];
    for (const variable of dashboard.templating.list) {
      const options = await this.options(variable, values, time);
      if (options.length === 0) empty.push(variable.name);
      const saved = options.find((option) => option === variable.current?.value);
      values[variable.name] = chosen[variable.name] ?? variable.allValue ?? saved ?? options[0] ?? '';
    }
    return { values, empty };
  }
}
