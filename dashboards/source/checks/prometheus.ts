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

export class Prometheus {
  constructor(private readonly url: string) {}

  private async get<T>(path: string, parameters: Values): Promise<T> {
    const response = await fetch(`${this.url}/api/v1/${path}?${new URLSearchParams(parameters).toString()}`, {
      signal: AbortSignal.timeout(30_000),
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

  async run(target: Target, values: Values, { start, end, step }: TimeRange): Promise<Series[]> {
    const query = interpolate(target.expr, values);
    if (target.instant) return this.instant(query, end);
    const { result } = await this.get<{ result: Series[] }>('query_range', {
      query,
      start: String(start),
      end: String(end),
      step: String(step),
    });
    return result;
  }

  private options({ query }: Variable, values: Values): Promise<string[]> {
    const [, series, label] = /^label_values\((.+), (\w+)\)$/.exec(interpolate(query, values)) ?? [];
    if (!series || !label) throw new Error(`${query} is not a label_values query`);
    return this.labelValues(label, series);
  }

  /** Each variable's value: the chosen one, else the one that Grafana starts with. `empty` are those with no options. */
  async resolve(dashboard: Dashboard, chosen: Values): Promise<{ values: Values; empty: string[] }> {
    const values = Object.fromEntries(Object.entries(chosen).filter(([name]) => name.startsWith('__')));
    const empty = [];
    for (const variable of dashboard.templating.list) {
      const options = variable.type === 'query' ? await this.options(variable, values) : variable.query.split(',');
      if (options.length === 0) empty.push(variable.name);
      const saved = options.find((option) => option === variable.current?.value);
      values[variable.name] = chosen[variable.name] ?? variable.allValue ?? saved ?? options[0] ?? '';
    }
    return { values, empty };
  }
}
